// The address holds all that picks what is shown, so that a reload, Back or a colleague's link shows the
// same.

// Empty values are left out, and an array repeats its name.
export const queryOf = (params) =>
  new URLSearchParams(
    Object.entries(params).flatMap(([name, values]) =>
      [values]
        .flat()
        .filter(Boolean)
        .map((value) => [name, value]),
    ),
  );

const hrefOf = (path, params) => `#${path}?${queryOf(params)}`.replace(/\?$/, "");

export const queuesHref = (params) => hrefOf("/", params);
export const queueHref = (name, params) => hrefOf("/queue", { name, ...params });

export function readAddress() {
  const [, path, query] = location.hash.match(/^#?([^?]*)\??(.*)/s);
  return { path: path || "/", params: Object.fromEntries(new URLSearchParams(query)) };
}

// Notes a change that the view has made by itself. It adds no step to the browser's history.
export function amendAddress(changes, state = history.state) {
  const { path, params } = readAddress();
  history.replaceState(state, "", hrefOf(path, { ...params, ...changes }));
}
