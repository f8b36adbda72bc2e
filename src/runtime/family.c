/* family.c: the supervision tree. Each parent keeps its children in a circular list, under its cell's lock.
 *
 * A child reports a failure by moving to the front of that list, so reporting needs no memory. Parents and
 * children act on each other only through signals, never by recursion, so a deep tree needs no deep stack. */
#include "cell.h"

#define FOR_EACH_CHILD(child, rt, parent)                                                                    \
    for (saker_actor * (child) = first_child(rt, parent); (child) != NULL;                                   \
         (child) = next_child(rt, parent, child))

static saker_actor *first_child(saker_runtime *rt, const saker_actor *parent)
{
    return parent->first_child == NO_CELL ? NULL : cell_at(rt, parent->first_child);
}

static saker_actor *next_child(saker_runtime *rt, const saker_actor *parent, const saker_actor *child)
{
    return child->next_sibling == parent->first_child ? NULL : cell_at(rt, child->next_sibling);
}

static void link_last(saker_runtime *rt, saker_actor *parent, saker_actor *child)
{
    saker_actor *first = first_child(rt, parent);
    if (first == NULL) {
        parent->first_child = child->next_sibling = child->prev_sibling = child->index;
        return;
    }
    child->next_sibling = first->index;
    child->prev_sibling = first->prev_sibling;
    cell_at(rt, first->prev_sibling)->next_sibling = child->index;
    first->prev_sibling = child->index;
}

static void unlink_child(saker_runtime *rt, saker_actor *parent, saker_actor *child)
{
    if (child->next_sibling == child->index) {
        parent->first_child = NO_CELL;
        return;
    }
    cell_at(rt, child->prev_sibling)->next_sibling = child->next_sibling;
    cell_at(rt, child->next_sibling)->prev_sibling = child->prev_sibling;
    if (parent->first_child == child->index) parent->first_child = child->next_sibling;
}

static saker_actor *lock_parent(saker_runtime *rt, const saker_actor *child)
{
    saker_actor *parent = cell_at(rt, child->parent);
    spin_lock(&parent->lock);
    return parent;
}

bool saker__adopt(saker_runtime *rt, saker_ref parent_ref, saker_actor *child)
{
    saker_actor *parent = cell_lock(rt, parent_ref);
    if (parent == NULL) return false;
    bool open = !(parent->family & FAMILY_CLOSED);
    if (open) link_last(rt, parent, child);
    if (open && (parent->family & FAMILY_SUSPENDED))
        atomic_fetch_or(&child->signals, MARK_SUSPENDED | SIGNAL_FAMILY);
    spin_unlock(&parent->lock);
    return open;
}

void saker__leave_parent(saker_runtime *rt, saker_actor *child)
{
    saker_actor *parent = lock_parent(rt, child);
    unlink_child(rt, parent, child);
    bool awaited = (parent->family & FAMILY_AWAITED) ||
                   ((parent->family & FAMILY_CLOSED) && parent->first_child == NO_CELL);
    saker_ref parent_ref = ref_of(parent);
    spin_unlock(&parent->lock);
    if (awaited) saker__signal(rt, parent_ref, SIGNAL_FAMILY, 0);
}

bool saker__signal_children(saker_runtime *rt, saker_actor *parent, unsigned family, unsigned signals)
{
    spin_lock(&parent->lock);
    parent->family |= (uint8_t)family;
    bool has_children = parent->first_child != NO_CELL;
    FOR_EACH_CHILD(child, rt, parent) saker__signal(rt, ref_of(child), signals, 0);
    spin_unlock(&parent->lock);
    return has_children;
}

void saker_stop_children(saker_actor *self)
{
    saker__signal_children(saker__current.rt, self, 0, SIGNAL_STOP | MARK_STOPPING);
}

void saker__set_children_suspended(saker_runtime *rt, saker_actor *parent, bool suspended)
{
    if (suspended == ((parent->family & FAMILY_SUSPENDED) != 0)) return; /* Only the parent changes it. */
    spin_lock(&parent->lock);
    parent->family ^= FAMILY_SUSPENDED;
    FOR_EACH_CHILD(child, rt, parent)
    {
        if (suspended) {
            saker__signal(rt, ref_of(child), SIGNAL_FAMILY | MARK_SUSPENDED, 0);
        } else {
            unsigned resume = (LOAD_RELAXED(child->signals) & MARK_ESCALATED) ? SIGNAL_RESUME : 0;
            saker__signal(rt, ref_of(child), SIGNAL_FAMILY | resume, MARK_SUSPENDED | MARK_ESCALATED);
        }
    }
    spin_unlock(&parent->lock);
}

bool saker__await_children(saker_runtime *rt, saker_actor *parent, unsigned marks)
{
    bool found = false;
    spin_lock(&parent->lock);
    FOR_EACH_CHILD(child, rt, parent)
    {
        found = (atomic_load(&child->signals) & marks) == marks;
        if (found) break;
    }
    if (marks != 0)
        parent->family = found ? parent->family | FAMILY_AWAITED : parent->family & ~FAMILY_AWAITED;
    spin_unlock(&parent->lock);
    return found;
}

void saker__restart_children(saker_runtime *rt, saker_actor *parent, unsigned signal, saker_status cause)
{
    spin_lock(&parent->lock);
    FOR_EACH_CHILD(child, rt, parent)
    {
        STORE_RELAXED(child->cause, cause);
        saker__signal(rt, ref_of(child), signal, MARK_ESCALATED);
    }
    spin_unlock(&parent->lock);
}

void saker__report(saker_runtime *rt, saker_actor *child, bool in_start)
{
    saker_actor *parent = lock_parent(rt, child);
    atomic_fetch_or(&child->signals, MARK_REPORTED | (in_start ? MARK_IN_START : 0));
    unlink_child(rt, parent, child);
    link_last(rt, parent, child);
    parent->first_child = child->index;
    spin_unlock(&parent->lock);
    saker__signal(rt, ref_of(parent), SIGNAL_FAMILY, 0);
}

/* Returns the marks that the child had. */
static uint64_t clear_report(saker_runtime *rt, saker_actor *parent, saker_actor *child)
{
    unlink_child(rt, parent, child);
    link_last(rt, parent, child);
    return atomic_fetch_and(&child->signals, ~(uint64_t)(MARK_REPORTED | MARK_IN_START | MARK_ESCALATED));
}

void saker__withdraw_report(saker_runtime *rt, saker_actor *child)
{
    if (child->phase != PHASE_FAILED) return;
    saker_actor *parent = lock_parent(rt, child);
    clear_report(rt, parent, child);
    spin_unlock(&parent->lock);
}

bool saker__take_report(saker_runtime *rt, saker_actor *parent, saker_failure *failure)
{
    spin_lock(&parent->lock);
    saker_actor *child = first_child(rt, parent);
    bool reported = child != NULL && (LOAD_RELAXED(child->signals) & MARK_REPORTED);
    if (reported) {
        bool in_start = clear_report(rt, parent, child) & MARK_IN_START;
        *failure = (saker_failure){
            .child = ref_of(child), .cause = LOAD_RELAXED(child->cause), .in_start = in_start};
    }
    spin_unlock(&parent->lock);
    return reported;
}

size_t saker_children(saker_runtime *rt, saker_ref parent_ref, saker_ref *children, size_t capacity)
{
    saker_actor *parent = cell_lock(rt, parent_ref);
    if (parent == NULL) return 0;
    size_t count = 0;
    FOR_EACH_CHILD(child, rt, parent)
    {
        saker_ref ref = ref_of(child);
        if (generation_of(ref) % 2 == 0) continue; /* It has stopped, and is about to leave. */
        if (count < capacity) children[count] = ref;
        count++;
    }
    spin_unlock(&parent->lock);
    return count;
}
