/* Our reading of real cubins and fat binaries, against CUPTI's. It runs in the build folder. */
#include "tests/support/unit.h"

#include <cupti_pcsampling.h>
#include <stdio.h>

#include "profiler/collector/cubin.h"
#include "profiler/collector/elf_file.h"
#include "util/array.h"
#include "util/random.h"
#include "util/text.h"

static struct text file_read(const char *path)
{
    FILE *file = fopen(path, "rb");
    struct text content = {0};
    char bytes[4096];
    size_t size;

    assert_non_null(file);
    while ((size = fread(bytes, 1, sizeof(bytes), file)))
        text_append(&content, bytes, size);
    fclose(file);
    return content;
}

struct comparison {
    struct text image;
    struct cubin *cubin;
    int instructions;
};

static bool function_compare(void *context, const char *name, const GElf_Sym *symbol)
{
    struct comparison *comparison = context;

    for (uint64_t offset = 0; offset < symbol->st_size; offset += 16) {
        CUpti_GetSassToSourceCorrelationParams theirs = {
            .size = CUpti_GetSassToSourceCorrelationParamsSize,
            .cubin = comparison->image.bytes,
            .cubinSize = comparison->image.size,
            .functionName = name,
            .pcOffset = offset};
        const char *file;
        uint32_t line;

        assert_int_equal(cuptiGetSassToSourceCorrelation(&theirs), CUPTI_SUCCESS);
        assert_true(cubin_line(comparison->cubin, name, offset, &file, &line));
        assert_int_equal(line, theirs.lineNumber);
        assert_string_equal(basename(file), basename(theirs.fileName));
        comparison->instructions++;
        free(theirs.fileName);
        free(theirs.dirName);
    }
    return true;
}

static void every_instruction_has_the_line_that_cupti_gives(void **state)
{
    struct comparison comparison = {.image = file_read("planted.cubin")};
    Elf *elf = elf_file_open("planted.cubin");
    const char *file;
    uint32_t line;

    (void)state;
    comparison.cubin = cubin_open(comparison.image.bytes, comparison.image.size);
    assert_non_null(comparison.cubin);
    elf_functions_visit(elf, function_compare, &comparison);
    assert_true(comparison.instructions > 300);
    assert_false(cubin_line(comparison.cubin, "absent", 0, &file, &line));
    assert_false(cubin_line(comparison.cubin, "_Z10fill_linksPj", 1 << 20, &file, &line));
    elf_end(elf);
    cubin_close(comparison.cubin);
    text_free(&comparison.image);
}

static void count_with_lines(void *count, const char *image, size_t size)
{
    struct cubin *cubin = cubin_open(image, size);
    const char *file;
    uint32_t line;

    *(int *)count += cubin && cubin_line(cubin, "_Z10fill_linksPj", 0, &file, &line);
    cubin_close(cubin);
}

static void both_compressions_unpack_for_the_right_gpu(void **state)
{
    static const char *const paths[] = {"speed.fatbin", "size.fatbin"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct text image = file_read(paths[i]);
        int hopper = 0, ampere = 0, cut = 0;

        cubins_visit(image.bytes, image.size, 9, count_with_lines, &hopper);
        cubins_visit(image.bytes, image.size, 8, count_with_lines, &ampere);
        cubins_visit(image.bytes, image.size / 2, 9, count_with_lines, &cut);
        assert_int_equal(hopper, 1);
        assert_int_equal(ampere + cut, 0);
        text_free(&image);
    }
}

/* The sanitizers do the checking; the count shows that damaged images get past the headers. */
static void damaged_images_are_survived(void **state)
{
    struct text image = file_read("planted.cubin");
    struct random random = {7};
    int readable = 0;

    (void)state;
    for (int i = 0; image.bytes && i < 2000; i++) {
        char *byte = image.bytes + random_below(&random, (int64_t)image.size), before = *byte;

        *byte = (char)random_next(&random);
        cubins_visit(image.bytes, image.size, 0, count_with_lines, &readable);
        *byte = before;
    }
    assert_in_range(readable, 1000, 1999);
    text_free(&image);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_instruction_has_the_line_that_cupti_gives),
        cmocka_unit_test(both_compressions_unpack_for_the_right_gpu),
        cmocka_unit_test(damaged_images_are_survived),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
