# hone_embed_file(NAME PATH DEPENDENCY) makes the static library NAME, which holds the file as
#   const unsigned char NAME[];  (aligned to 64 bytes)
#   const unsigned long NAME_size;
function(hone_embed_file name path dependency)
    set(source ${CMAKE_CURRENT_BINARY_DIR}/${name}.S)
    add_custom_command(OUTPUT ${source}
        COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/embed.S ${source}
        DEPENDS ${dependency} ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/embed.S)
    add_library(${name} STATIC ${source})
    target_compile_definitions(${name} PRIVATE NAME=${name} SIZE_NAME=${name}_size CONTENTS="${path}")
endfunction()

# hone_embed(NAME TARGET) does the same for TARGET's file.
function(hone_embed name target)
    hone_embed_file(${name} $<TARGET_FILE:${target}> ${target})
endfunction()
