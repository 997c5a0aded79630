/* Runs a script on Duktape with the global SEED set, and prints its last value. */
#include <duktape.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    static char script[1 << 16];
    FILE *file = argc == 3 ? fopen(argv[1], "r") : NULL;
    if (!file) {
        fputs("usage: javascript FILE.js SEED\n", stderr);
        return 2;
    }
    size_t size = fread(script, 1, sizeof script, file);
    fclose(file);
    duk_context *context = duk_create_heap_default();
    duk_push_int(context, atoi(argv[2]));
    duk_put_global_string(context, "SEED");
    int failed = duk_peval_lstring(context, script, size);
    fprintf(failed ? stderr : stdout, "%s\n", duk_safe_to_string(context, -1));
    duk_destroy_heap(context);
    return failed;
}
