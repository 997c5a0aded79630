#include "passes/wishes.h"

void lay_traces(Function *function, const Wish *wish)
{
    (void)function;
    (void)wish;
}
