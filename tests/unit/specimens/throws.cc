// Exits with 0 if each exception meets the right cleanups and handlers, and the last terminates.
#include <cstdlib>
#include <exception>

#define APART extern "C" __attribute__((noinline))

static volatile int cleanups;

struct Guard {
    ~Guard()
    {
        cleanups = cleanups + 1;
    }
};

APART void raise_kind(int kind)
{
    Guard guard;
    if (kind == 0)
        throw 1;
    if (kind == 1)
        throw 2.0;
    if (kind == 2)
        throw 'c';
}

APART void specified(int kind) throw(int, double)
{
    raise_kind(kind);
}

APART int classify(void (*function)(int), int kind)
{
    try {
        Guard guard;
        function(kind);
    } catch (int) {
        return 0;
    } catch (double) {
        return 1;
    } catch (...) {
        return 2;
    }
    return 3;
}

APART void promised(int kind) noexcept
{
    raise_kind(kind);
}

int main()
{
    for (int kind = 0; kind < 4; kind++)
        if (classify(raise_kind, kind) != kind)
            return 1;
    std::set_unexpected([] { throw 1; });
    if (classify(specified, 1) != 1 || classify(specified, 2) != 0 || cleanups != 12)
        return 2;
    std::set_terminate([] { std::_Exit(0); });
    classify(promised, 0);
    return 3;
}
