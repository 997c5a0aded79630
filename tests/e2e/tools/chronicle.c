/* Leaves the optimizer as it is, and tells on stderr what it does, so that a test can wait for
 * that. Options make its code slow, different each time, or patched in with no trial. */
#include <hone/hone.h>
#include <stdio.h>

enum { FUNCTIONS_TOLD = 3, MAX_PADDING = 64 };

static bool is_slow, is_varied, is_eager;
static unsigned observations;
static hone_code *newest;

static void tell_of_counts(hone_module *module)
{
    hone_symbol symbol;
    observations++;
    for (size_t i = 0; i < FUNCTIONS_TOLD; i++) {
        uint64_t address = hone_module_hot_function(module, i).address;
        for (size_t j = 0; address && (symbol = hone_module_symbol(module, j)).name; j++)
            if (symbol.address == address)
                fprintf(stderr, "counted %s\n", symbol.name);
    }
}

static void tell_of_code(hone_code *code)
{
    newest = code;
    if (is_eager)
        hone_patch(code);
}

/* Timers ring between rounds. */
static void tell_of_round(void)
{
    hone_code *patched = hone_patched_code();
    if (newest)
        fprintf(stderr, "%s\n",
                patched == newest                        ? "patched"
                : hone_code_describe(newest).is_measured ? "measured and rolled back"
                                                         : "rolled back");
    newest = NULL;
}

static void pad(hone_function *function)
{
    hone_encoding padding = hone_encode("pause", 0, NULL);
    hone_block *block;
    for (size_t i = 0; (block = hone_function_block(function, i)); i++)
        for (unsigned n = is_slow ? 1 : i ? 0 : observations % MAX_PADDING; n > 0; n--)
            if (hone_block_instruction(block, 0))
                hone_insert_before(hone_block_instruction(block, 0), padding);
}

HONE_TOOL("chronicle", "tells what the optimizer does")
{
    is_slow = hone_option_flag("slow", "make the code much slower");
    is_varied = hone_option_flag("varied", "make the code differ each time");
    is_eager = hone_option_flag("eager", "patch the code in with no trial");
    hone_start_optimizer(is_eager ? HONE_CACHE_MANAGER : 0);
    hone_on_counts(tell_of_counts);
    hone_on_code(tell_of_code);
    hone_on_timer(0.002, tell_of_round);
    if (is_slow || is_varied)
        hone_add_pass("pad", "inserts instructions that do nothing", pad);
}
