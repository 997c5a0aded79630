/* Runs a SQL script on an in-memory database and prints a hash of every row returned.
 * Two SQL functions are added: rnd(n) is a seeded number below n, and repeat_sql(n, sql)
 * prepares and runs sql n times, as an application without a statement cache would. */
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>

static unsigned long state, hash, rows;

static int take_row(void *unused, int count, char **values, char **names)
{
    (void)unused, (void)names;
    for (int i = 0; i < count; i++)
        for (const char *p = values[i] ? values[i] : "NULL"; *p; p++)
            hash = hash * 1000003 + (unsigned char)*p;
    rows++;
    return 0;
}

static void execute(sqlite3 *db, const char *sql)
{
    char *message;
    if (sqlite3_exec(db, sql, take_row, NULL, &message) != SQLITE_OK) {
        fprintf(stderr, "sqlite: %s\n", message);
        exit(1);
    }
}

static void rnd(sqlite3_context *context, int count, sqlite3_value **args)
{
    (void)count;
    state = state * 6364136223846793005UL + 1;
    sqlite3_result_int64(context, (state >> 33) % sqlite3_value_int64(args[0]));
}

static void repeat_sql(sqlite3_context *context, int count, sqlite3_value **args)
{
    (void)count;
    for (int left = sqlite3_value_int(args[0]); left > 0; left--)
        execute(sqlite3_context_db_handle(context), (const char *)sqlite3_value_text(args[1]));
}

int main(int argc, char **argv)
{
    static char sql[1 << 16];
    sqlite3 *db;
    FILE *file = argc == 3 ? fopen(argv[1], "r") : NULL;

    if (!file || !fread(sql, 1, sizeof sql - 1, file) || sqlite3_open(":memory:", &db)) {
        fputs("usage: sqlite FILE.sql SEED\n", stderr);
        return 2;
    }
    state = atol(argv[2]);
    sqlite3_create_function(db, "rnd", 1, SQLITE_UTF8, NULL, rnd, NULL, NULL);
    sqlite3_create_function(db, "repeat_sql", 2, SQLITE_UTF8, NULL, repeat_sql, NULL, NULL);
    execute(db, sql);
    printf("%lu %016lx\n", rows, hash);
    return sqlite3_close(db);
}
