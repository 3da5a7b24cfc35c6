# What `cmake --install` installs, and the .deb that `cpack` makes of it.
include(GNUInstallDirs)

install(TARGETS pathprof)
# The agent runs in the job's Python, not the system's, so it is data: a folder for PYTHONPATH.
install(DIRECTORY python/autoattach python/pathprof
        DESTINATION ${CMAKE_INSTALL_DATADIR}/pathprof/python
        PATTERN __pycache__ EXCLUDE PATTERN mounted.py EXCLUDE)
# This makes the same folder a package, which Kubernetes mounts under the name sitecustomize.
install(FILES python/autoattach/mounted.py
        DESTINATION ${CMAKE_INSTALL_DATADIR}/pathprof/python RENAME __init__.py)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS # whatever the builder's umask
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PACKAGE_CONTACT "The pathprof authors")
set(CPACK_PACKAGE_DESCRIPTION "A small service that takes, keeps and summarises profiler traces,
and the Python agent that connects a job to it.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates) # for Cloud Storage; no library asks for them
include(CPack)
