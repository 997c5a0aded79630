# What is installed beside the program and the libraries. No installed file names the prefix, so
# the whole tree can be moved.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/hone)
install(EXPORT hone NAMESPACE hone:: FILE hone-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(hone-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/hone-config.cmake ${PROJECT_BINARY_DIR}/hone-config-version.cmake
    DESTINATION ${package_folder})

# hone writes its man pages from the tables of --help.
add_custom_command(OUTPUT man1/hone.1
    COMMAND ${CMAKE_COMMAND} -E rm -rf man1
    COMMAND ${CMAKE_COMMAND} -E make_directory man1
    COMMAND hone __manual man1
    DEPENDS hone COMMENT "Writing the man pages")
add_custom_target(man_pages ALL DEPENDS man1/hone.1)
install(DIRECTORY ${PROJECT_BINARY_DIR}/man1 TYPE MAN)

set(data ${CMAKE_INSTALL_DATADIR})
install(FILES src/cli/shells/hone.bash DESTINATION ${data}/bash-completion/completions RENAME hone)
install(FILES src/cli/shells/_hone DESTINATION ${data}/zsh/site-functions)
install(FILES src/cli/shells/hone.fish DESTINATION ${data}/fish/vendor_completions.d)

# hone carries its tools and models inside. These copies are to read, and to start from.
install(DIRECTORY examples DESTINATION ${data}/hone FILES_MATCHING PATTERN *.c)
install(FILES examples/CMakeLists.txt DESTINATION ${data}/hone/examples)
install(DIRECTORY models DESTINATION ${data}/hone FILES_MATCHING PATTERN *.model)

# The manual's links go by the layout of the source tree, so its folder repeats that.
install(FILES README.md CHANGELOG.md LICENSE TYPE DOC)
install(DIRECTORY docs TYPE DOC)
install(FILES bench/README.md DESTINATION ${CMAKE_INSTALL_DOCDIR}/bench)
install(FILES tests/e2e/README.md DESTINATION ${CMAKE_INSTALL_DOCDIR}/tests/e2e)
install(FILES tests/fuzz/README.md DESTINATION ${CMAKE_INSTALL_DOCDIR}/tests/fuzz)
install(FILES tests/hard-cases/README.md DESTINATION ${CMAKE_INSTALL_DOCDIR}/tests/hard-cases)
install(FILES bench/workloads/README.md DESTINATION ${CMAKE_INSTALL_DOCDIR}/bench/workloads)
function(link_from_manual folder target)
    cmake_path(RELATIVE_PATH target BASE_DIRECTORY ${CMAKE_INSTALL_FULL_DOCDIR}/${folder})
    cmake_path(GET target FILENAME name)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/manual_links/${folder})
    file(CREATE_LINK ${target} ${PROJECT_BINARY_DIR}/manual_links/${folder}/${name} SYMBOLIC)
endfunction()
foreach(name examples models tools)
    link_from_manual("" ${CMAKE_INSTALL_FULL_DATADIR}/hone/${name})
endforeach()
link_from_manual(include ${CMAKE_INSTALL_FULL_INCLUDEDIR}/hone)
install(DIRECTORY ${PROJECT_BINARY_DIR}/manual_links/ TYPE DOC)

# Last, the list for uninstall.cmake. It lies in the prefix, which outlives the build folder.
install(CODE [[
    cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX NORMALIZE OUTPUT_VARIABLE prefix)
    set(listed "")
    foreach(file IN LISTS CMAKE_INSTALL_MANIFEST_FILES)
        cmake_path(ABSOLUTE_PATH file NORMALIZE)
        cmake_path(RELATIVE_PATH file BASE_DIRECTORY "${prefix}")
        string(APPEND listed "${file}\n")
    endforeach()
    file(WRITE "$ENV{DESTDIR}${prefix}/share/hone/installed-files" "${listed}")
]])
