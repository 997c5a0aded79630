/* A cache manager that never settles. After each trial it does the next of these, whatever the
 * gain: patch the code in, roll it back, patch it in, return to an older code, and flush. */
#include <hone/hone.h>

static void return_to_older_code(const hone_code *newest)
{
    hone_code *code;
    for (size_t i = 0; (code = hone_code_at(i)); i++)
        if (code != newest && hone_patch(code))
            return;
    hone_unpatch();
}

static void change_mind(hone_code *code)
{
    static unsigned trials;
    switch (trials++ % 6) {
    case 1:
        hone_unpatch();
        break;
    case 3:
        return_to_older_code(code);
        break;
    case 5:
        hone_flush();
        break;
    default:
        hone_patch(code);
    }
}

static void try_briefly(hone_code *code)
{
    hone_try(code, 0.004, change_mind);
}

HONE_TOOL("fickle", "patches and unpatches in turn")
{
    hone_start_optimizer(HONE_CACHE_MANAGER);
    hone_on_code(try_briefly);
}
