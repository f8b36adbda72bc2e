# saker_core is everything between the runtime and main; the program and the tests link it.
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET hiredis jansson libuv libxxhash openssl yajl)
pkg_check_modules(CURL REQUIRED libcurl>=7.85) # For its headers: src/cli/client/libcurl.h says why.
pkg_check_modules(GLIB REQUIRED glib-2.0>=2.68) # Likewise: see src/base/zone.h.

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} src/*.c)
list(FILTER core_sources EXCLUDE REGEX "^src/(runtime/|cli/main\\.c)")
add_library(saker_core STATIC ${core_sources})
target_include_directories(saker_core SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
list(TRANSFORM GLIB_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE glib_options)
set_source_files_properties(src/base/zone.c PROPERTIES COMPILE_OPTIONS "${glib_options}")
target_link_libraries(saker_core PUBLIC saker_static llhttp PkgConfig::LIBRARIES Threads::Threads m ${CMAKE_DL_LIBS})

file(GLOB_RECURSE assets CONFIGURE_DEPENDS src/*.json src/*.lua src/*.yaml web/*.html web/*.css web/*.js web/*.svg)
find_file(DYGRAPHS dygraph.min.js PATHS /usr/share/javascript/dygraphs REQUIRED)
saker_embed(saker_core ${assets} ${DYGRAPHS})

add_executable(saker src/cli/main.c)
set_target_properties(saker PROPERTIES SAKER_WHOLE_PROGRAM ON)
# Whole, so that two files defining one name is an error.
target_link_libraries(saker PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,saker_core>)
install(TARGETS saker)

include(CheckLibraryExists)
check_library_exists(xxhash XXH3_64bits_withSeed_dispatch "" HAVE_XXH3_DISPATCH)
if(HAVE_XXH3_DISPATCH)
    set_source_files_properties(src/base/hash.c PROPERTIES COMPILE_DEFINITIONS HAVE_XXH3_DISPATCH)
endif()
