# What is installed beside the program and the library, and the Debian package that `cpack` builds.
find_program(SCDOC scdoc REQUIRED)
set(manual ${PROJECT_SOURCE_DIR}/docs/saker.1.scd)
add_custom_command(OUTPUT saker.1 DEPENDS saker ${manual} VERBATIM
    COMMAND saker __manual > commands.scd
    COMMAND sed -e "/^@COMMANDS@/r commands.scd" -e "/^@COMMANDS@/d" ${manual} > saker.1.scd
    COMMAND ${SCDOC} < saker.1.scd > saker.1)
add_custom_target(manual ALL DEPENDS saker.1)
install(FILES ${PROJECT_BINARY_DIR}/saker.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)

set(share ${CMAKE_INSTALL_DATADIR})
install(FILES packaging/completion/saker.bash RENAME saker DESTINATION ${share}/bash-completion/completions)
install(FILES packaging/completion/saker.zsh RENAME _saker DESTINATION ${share}/zsh/vendor-completions)
install(FILES packaging/completion/saker.fish DESTINATION ${share}/fish/vendor_completions.d)
install(FILES README.md CHANGELOG.md packaging/saker.conf DESTINATION ${CMAKE_INSTALL_DOCDIR} OPTIONAL)
install(FILES LICENSE RENAME copyright DESTINATION ${CMAKE_INSTALL_DOCDIR})
# These are compiled into the program, so their notices go with it.
foreach(package libjs-dygraphs libxxhash-dev node-llhttp uthash-dev)
    install(FILES /usr/share/doc/${package}/copyright RENAME copyright.${package}
        DESTINATION ${CMAKE_INSTALL_DOCDIR} OPTIONAL)
endforeach()
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR} PATTERN *.scd EXCLUDE)

# These have fixed places, so only the package has them: `make install` keeps to its prefix.
install(FILES packaging/saker.service DESTINATION /lib/systemd/system COMPONENT service EXCLUDE_FROM_ALL)
install(FILES packaging/saker.conf DESTINATION /etc/saker COMPONENT service EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The saker authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "durable work-queue server")
set(CPACK_PACKAGE_DESCRIPTION "Serves queues to memcache, HTTP, Redis, SQS and beanstalkd clients, and acknowledges a message
only once it is on disk. Includes libsaker, its actor runtime.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
# libcurl and GLib are loaded only once they are needed, so dpkg-shlibdeps does not see them.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "adduser, init-system-helpers, libcurl4, libglib2.0-0, tzdata")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA packaging/deb/*)
include(CPack)
