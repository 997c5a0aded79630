# Each C file here is a shipped tool. hone carries them compiled, in hone_shipped_tools, together
# with what it needs to compile a user's tool in the same way.
set(flags -O2 -fPIC -shared -fno-stack-protector -U_FORTIFY_SOURCE -fno-semantic-interposition
    -fno-math-errno -Werror=implicit-function-declaration -Wl,-Bsymbolic,-z,relro,-z,now)
set(header ${PROJECT_SOURCE_DIR}/include/hone/hone.h)
file(GLOB sources CONFIGURE_DEPENDS *.c)
file(GLOB headers CONFIGURE_DEPENDS *.h)

add_library(hone_shipped_tools STATIC ${CMAKE_CURRENT_BINARY_DIR}/shipped_tools.c)
hone_embed_file(tool_header ${header} ${header})
set(plugin_header ${PROJECT_SOURCE_DIR}/include/hone/analysis.h)
hone_embed_file(analysis_header ${plugin_header} ${plugin_header})
target_link_libraries(hone_shipped_tools PRIVATE tool_header analysis_header)

foreach(source ${sources})
    cmake_path(GET source STEM name)
    string(MAKE_C_IDENTIFIER shipped_${name} symbol)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.so)
    add_custom_command(OUTPUT ${object}
        COMMAND ${CMAKE_C_COMPILER} ${flags} -Wall -Wextra $<$<BOOL:${HONE_WERROR}>:-Werror>
            -g -ffile-prefix-map=${PROJECT_BINARY_DIR}=. -ffile-prefix-map=${PROJECT_SOURCE_DIR}=.
            -I${PROJECT_SOURCE_DIR}/include -o ${object} ${source} -lm
        DEPENDS ${source} ${header} ${headers} COMMAND_EXPAND_LISTS)
    hone_embed_file(${symbol} ${object} ${object})
    target_link_libraries(hone_shipped_tools PRIVATE ${symbol})
    list(APPEND names ${name})
    string(APPEND declarations
        "extern const unsigned char ${symbol}[];\nextern const unsigned long ${symbol}_size;\n")
    string(APPEND rows "    {\"${name}\", ${symbol}, &${symbol}_size},\n")
endforeach()

list(JOIN names ", " names)
list(JOIN flags " " flags)
file(CONFIGURE OUTPUT shipped_tools.c @ONLY CONTENT [[
#include "api/shipped_tools.h"

@declarations@
const ShippedTool shipped_tools[] = {
@rows@    {0, 0, 0},
};
const char shipped_tool_list[] = "@names@";
const char tool_compiler_flags[] = "@flags@";
]])

install(FILES ${sources} ${headers} DESTINATION ${CMAKE_INSTALL_DATADIR}/hone/tools)
