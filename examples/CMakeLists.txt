foreach(name renderer server)
    add_executable(${name} ${name}.c)
    target_link_libraries(${name} PRIVATE hone-metrics)
endforeach()

install(FILES intensity.c DESTINATION ${CMAKE_INSTALL_DATADIR}/hone/plugins)
install(DIRECTORY optimizers DESTINATION ${CMAKE_INSTALL_DATADIR}/hone FILES_MATCHING PATTERN *.c)
