/* To be linked with the section `far` at an address of its own. */
__attribute__((noinline, section("far"))) int far_step(int value)
{
    return value * 3 % 1001;
}

__attribute__((noinline)) int near_step(int value)
{
    return far_step(value) + 1;
}

int main(int argc, char **argv)
{
    (void)argv;
    for (int i = 0; i < 1000; i++)
        argc = near_step(argc);
    return argc < 0;
}
