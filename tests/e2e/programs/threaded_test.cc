// gcc keeps the test of `count` only where the loop is skipped, right after code that never runs.
#include <cstdio>
#include <map>
#include <stdexcept>
#include <string>

__attribute__((noinline)) int sum(int count)
{
    std::map<int, std::string> names;
    int total = 0;
    for (int i = 0; i < count; i++)
        if (i % 10 == 0)
            names[i] = std::to_string(i);
        else
            total += i * i;
    if (count == 7)
        throw std::runtime_error("seven"); // missed
    if (count < 0)
        return -1;
    return total + names.size();
}

int main(int argc, char **)
{
    std::printf("%d\n", sum(argc + 20));
}
