# libhone, and how the public API is exported and installed.
include(GNUInstallDirs)
set(api_symbols ${PROJECT_SOURCE_DIR}/src/api/libhone.map)

# A program that hosts tools answers to libhone's name, so a tool that is linked with -lhone binds
# to it and loads no second engine.
function(hone_export_api target)
    target_link_options(${target} PRIVATE
        LINKER:--export-dynamic,--version-script=${api_symbols},-soname,libhone.so.1)
    set_target_properties(${target} PROPERTIES LINK_DEPENDS ${api_symbols})
endfunction()

# Installs TARGET for pkg-config as NAME, and for CMake as hone::EXPORTED.
function(hone_install_library target name exported)
    add_library(hone::${exported} ALIAS ${target})
    set_target_properties(${target} PROPERTIES EXPORT_NAME ${exported})
    install(TARGETS ${target} EXPORT hone INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

    cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX OUTPUT_VARIABLE prefix_from_pkgconfig
        BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
    foreach(file ${name}.pc ${name}-uninstalled.pc)
        configure_file(${PROJECT_SOURCE_DIR}/cmake/${file}.in ${PROJECT_BINARY_DIR}/${file} @ONLY)
    endforeach()
    install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

function(hone_add_library engine)
    add_library(hone_library SHARED ${PROJECT_SOURCE_DIR}/include/hone/hone.h)
    target_link_libraries(hone_library PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,${engine}>")
    target_link_options(hone_library PRIVATE LINKER:--gc-sections,--as-needed)
    set_target_properties(hone_library PROPERTIES OUTPUT_NAME hone SOVERSION 1 LINKER_LANGUAGE C)
    hone_export_api(hone_library)

    install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/hone TYPE INCLUDE)
    hone_install_library(hone_library hone hone)
endfunction()
