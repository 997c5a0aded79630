/* A shared library, for library_user.c. */
unsigned library_step(unsigned value);

unsigned library_step(unsigned value)
{
    for (int i = 0; i < 20; i++)
        value = value & 1 ? 3 * value + 1 : value / 2;
    return value;
}
