# cmake -DPREFIX=... -P uninstall.cmake removes what install.cmake has listed there, under $DESTDIR.
cmake_minimum_required(VERSION 3.25)
file(TO_CMAKE_PATH "${PREFIX}" prefix) # which expands a ~, as installing does
cmake_path(ABSOLUTE_PATH prefix NORMALIZE)
set(root "$ENV{DESTDIR}${prefix}")
set(list_name share/hone/installed-files)
if(NOT EXISTS "${root}/${list_name}")
    message(FATAL_ERROR "`make install` has put no hone into ${root}; give the same PREFIX")
endif()

file(STRINGS "${root}/${list_name}" files ENCODING UTF-8)
foreach(file IN LISTS files list_name)
    execute_process(COMMAND rm -f -- "${root}/${file}" COMMAND_ERROR_IS_FATAL ANY)
    # Folders of hone's own go once they are empty. Shared ones, such as bin, stay.
    cmake_path(GET file PARENT_PATH folder)
    while(folder MATCHES "(^|/)hone(/|$)")
        execute_process(COMMAND rmdir -- "${root}/${folder}" ERROR_QUIET)
        cmake_path(GET folder PARENT_PATH folder)
    endwhile()
endforeach()
message(STATUS "Removed hone from ${root}")
