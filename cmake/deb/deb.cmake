# The Debian package, which `cpack` makes in the build folder.
set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_CONTACT "The hone authors <maintainers@hone.invalid>" CACHE STRING
    "The package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "measure and speed up programs as they were shipped")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
"hone profiles, instruments and optimizes x86-64 Linux programs. It needs no
source, no relink, no symbols and no hardware branch records, and works on
files as well as on running processes.

This package has the program, the headers and libraries for tools and for
metrics in source, the examples and the manual.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
set(CPACK_STRIP_FILES ON)

set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# For tools and plug-ins that are C files.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gcc | c-compiler, libc6-dev")
# Each is loaded or run only by the command that needs it.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libclang1-22, libllvm22, libdebuginfod1, linux-perf")

file(WRITE ${PROJECT_BINARY_DIR}/shlibs "libhone 1 hone (>= ${PROJECT_VERSION})\n")
file(WRITE ${PROJECT_BINARY_DIR}/triggers "activate-noawait ldconfig\n")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_BINARY_DIR}/shlibs ${PROJECT_BINARY_DIR}/triggers)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/policy.cmake)
include(CPack)
