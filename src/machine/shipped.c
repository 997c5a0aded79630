#include "machine/shipped.h"

#include <cpuid.h>
#include <ctype.h>
#include <string.h>
#include <unistd.h>

#include "base/folders.h"
#include "machine/model.h"

#define PROCESSORS(X) X(skylake) X(goldencove) X(zen3) X(zen4) X(zen5)
#define MODELS(X) X(simple) X(x86) PROCESSORS(X)

#define DECLARE(name)                                                                              \
    extern const unsigned char hone_model_##name[];                                                \
    extern const unsigned long hone_model_##name##_size;
MODELS(DECLARE)

bool find_shipped_model(const char *name, Bytes *text)
{
#define ROW(name) {#name, {hone_model_##name, hone_model_##name##_size}},
    const struct {
        const char *name;
        Bytes text;
    } models[] = {MODELS(ROW)};
    for (size_t i = 0; i < COUNT(models); i++) {
        if (strcmp(name, models[i].name) == 0) {
            *text = models[i].text;
            return true;
        }
    }
    return false;
}

const char *shipped_model_names(void)
{
#define LISTED(name) ", " #name
    return "simple" PROCESSORS(LISTED);
}

Processor this_processor(void)
{
    Processor processor = {0};
    uint32_t signature, words[3];
    __cpuid(0, signature, words[0], words[2], words[1]);
    memcpy(processor.vendor, words, sizeof words);
    for (char *letter = processor.vendor; *letter; letter++)
        *letter = isalnum((unsigned char)*letter) ? *letter : '_';
    __cpuid(1, signature, words[0], words[1], words[2]);
    processor.family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
    processor.model = (signature >> 4 & 0xf) | (signature >> 12 & 0xf0);
    return processor;
}

static const char *nearest_zen(uint32_t family, uint32_t model)
{
    if (family != 0x19)
        return family < 0x19 ? "zen3" : "zen5";
    return (model >= 0x10 && model < 0x20) || model >= 0x60 ? "zen4" : "zen3";
}

const char *nearest_shipped_model(Processor processor)
{
    uint32_t model = processor.model;
    if (strcmp(processor.vendor, "AuthenticAMD") == 0 ||
        strcmp(processor.vendor, "HygonGenuine") == 0)
        return nearest_zen(processor.family, model);
    /* Kaby, Coffee, Comet and Rocket Lake have higher numbers than the first Golden Cove. */
    bool is_older = model < 0x8f || model == 0x9e || (model >= 0xa5 && model <= 0xa7);
    return processor.family == 6 && is_older ? "skylake" : "goldencove";
}

const char *calibration_path(bool is_for_writing, Arena *arena, Error *err)
{
    char *path = cache_folder_path(arena);
    if (!path)
        error_set(err, "HOME is not set, so the model needs -o FILE");
    int folder = path ? open_private_folder(path, is_for_writing, err) : -1;
    if (folder < 0)
        return NULL;
    close(folder);
    Processor processor = this_processor();
    return arena_printf(arena, "%s/%s-%u-%u.model", path, processor.vendor, processor.family,
                        processor.model);
}
