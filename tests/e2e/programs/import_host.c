/* Passes its arguments to import_caller.cc, which is linked in or loaded, but for these:
 *   open=, deep=, global=PATH  loads a library, which takes the commands that follow
 *   close                      unloads the last one
 *   fork, exec                 goes on in a child, or in a new program
 *   wait                       prints "waiting", and reads a line */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

__attribute__((weak)) void obey(const char *command);

static void *load(const char *command)
{
    int flags = *command == 'd' ? RTLD_DEEPBIND : *command == 'g' ? RTLD_GLOBAL : 0;
    void *library = dlopen(strchr(command, '=') + 1, RTLD_LAZY | flags);
    if (!library)
        _exit(3);
    return library;
}

static void go_on_in_child(void)
{
    int status;
    if (fork())
        _exit(wait(&status) < 0 || status);
}

int main(int count, char **words)
{
    (void)count;
    char *program = *words;
    void *library = NULL;
    char line[8];
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (const char *command; (command = *++words);) {
        if (strchr(command, '=')) {
            library = load(command);
        } else if (strcmp(command, "close") == 0 && library) {
            dlclose(library);
            library = NULL;
        } else if (strcmp(command, "fork") == 0) {
            go_on_in_child();
        } else if (strcmp(command, "exec") == 0) {
            execv(*words = program, words);
        } else if (strcmp(command, "wait") == 0) {
            if (puts("waiting") < 0 || !fgets(line, sizeof line, stdin))
                return 4;
        } else {
            (library ? (__typeof__(&obey))dlsym(library, "obey") : obey)(command);
        }
    }
    return 0;
}
