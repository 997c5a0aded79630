/* stepped_lua SCRIPT [step [all]] - compiles and runs Lua source text. With a second argument it
 * does so under stepper.c, and prints each step's offset from the file's start and whether it
 * unwinds; with a third, whether every frame on the way does. */
#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>

#include "stepper.h"

enum { STEP_LIMIT = 1000000 };

extern const char __executable_start[];

static lua_State *lua;
static const char *script;

static void interpret(void)
{
    if (luaL_loadstring(lua, script) == LUA_OK)
        lua_call(lua, 0, 1);
}

int main(int argc, char **argv)
{
    static Step steps[STEP_LIMIT];
    size_t count = 0;
    lua = luaL_newstate();
    luaL_openlibs(lua);
    script = argv[1];
    if (argc > 2)
        count = step_through(interpret, steps, STEP_LIMIT);
    else
        interpret();
    puts(luaL_tolstring(lua, -1, NULL));
    for (size_t i = 0; i < count; i++)
        printf("%lx %d\n", steps[i].address - (uintptr_t)__executable_start,
               steps[i].unwinds && (argc < 4 || steps[i].restores_all));
    return 0;
}
