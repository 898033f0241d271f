#include "profiler/import/reader/sqlite_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/array.h"

#define HEADER_BYTES 100
#define PAGE_SIZE_AT 16
#define WRITE_VERSION_AT 18
#define PAGE_COUNT_AT 28
#define PADDING_LIMIT 100 /* times the size of a file that was cut */
#define OPEN_FLAGS (SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX)
#define VALUE_LIMIT (16 << 20)

struct extent {
    uint64_t page_bytes, pages, stated_pages;
};

static struct extent measure(struct sqlite_file *opened, const uint8_t *header,
                             const struct stat *status)
{
    uint64_t page = (uint64_t)header[PAGE_SIZE_AT] << 8 | header[PAGE_SIZE_AT + 1];
    struct extent extent = {.page_bytes = page > 1 ? page : 65536};

    for (int i = 0; i < 4; i++)
        extent.stated_pages = extent.stated_pages << 8 | header[PAGE_COUNT_AT + i];
    opened->bytes = (uint64_t)status->st_size;
    extent.pages = opened->bytes / extent.page_bytes;
    opened->cut = extent.pages < extent.stated_pages || opened->bytes % extent.page_bytes;
    opened->has_log = header[WRITE_VERSION_AT] == 2;
    return extent;
}

/*
 * A whole, uncompressed file needs no copy. As immutable, it is not locked, and no journal beside
 * it is read or made. It is never mapped, so a change under us is no worse than damage.
 */
static bool open_in_place(struct sqlite_file *opened, const struct input *input)
{
    int file = input_plain_descriptor(input);
    uint8_t header[HEADER_BYTES];
    struct stat status;

    if (file < 0 || fstat(file, &status) < 0 ||
        pread(file, header, sizeof(header), 0) != sizeof(header))
        return false;
    measure(opened, header, &status);
    if (opened->cut || header[WRITE_VERSION_AT] != 1 || header[WRITE_VERSION_AT + 1] != 1)
        return false;

    char *uri = text_format("file:/proc/self/fd/%d?immutable=1", file);

    if (uri && !sqlite3_open_v2(uri, &opened->database, OPEN_FLAGS | SQLITE_OPEN_URI, NULL))
        opened->descriptor = fcntl(file, F_DUPFD_CLOEXEC, 0);
    free(uri);
    if (opened->descriptor < 0) {
        sqlite3_close(opened->database);
        opened->database = NULL;
    }
    return opened->descriptor >= 0;
}

/*
 * SQLite refuses a file that is shorter than its header says, or whose schema names a page past
 * its end. So our copy is trimmed to whole pages and then extended with a hole, which reads as
 * damage only where a scan reaches it. It also loses its log mode, which needs a writable folder.
 */
static int open_copy(struct sqlite_file *opened, struct input *input, struct error *error)
{
    const char *path = input_plain_file(input, error);
    uint8_t header[HEADER_BYTES];
    struct stat status;

    if (!path)
        return -1;

    int file = opened->descriptor = open(path, O_RDWR | O_CLOEXEC);

    if (file < 0 || fstat(file, &status) < 0)
        return error_errno(error, "cannot open the scratch copy");
    if (pread(file, header, sizeof(header), 0) != sizeof(header))
        return error_set(error, ERROR_INVALID, "the file is cut short inside its SQLite header");

    struct extent extent = measure(opened, header, &status);
    uint64_t page = extent.page_bytes, pages = extent.pages, stated = extent.stated_pages;
    uint64_t padded = stated < pages                   ? pages
                      : stated / PADDING_LIMIT < pages ? stated
                                                       : pages * PADDING_LIMIT;

    header[WRITE_VERSION_AT] = header[WRITE_VERSION_AT + 1] = 1;
    for (int i = 0; i < 4 && opened->cut; i++)
        header[PAGE_COUNT_AT + i] = (uint8_t)(padded >> (24 - 8 * i));
    if (pwrite(file, header, sizeof(header), 0) != sizeof(header) ||
        (opened->cut && (ftruncate(file, (off_t)(pages * page)) < 0 ||
                         ftruncate(file, (off_t)(padded * page)) < 0)))
        return error_errno(error, "cannot write the scratch copy");
    if (sqlite3_open_v2(path, &opened->database, OPEN_FLAGS, NULL))
        return error_set(error, ERROR_SYSTEM, "%s", sqlite3_errmsg(opened->database));
    return 0;
}

static void harden(sqlite3 *database)
{
    static const int disabled[] = {SQLITE_DBCONFIG_TRUSTED_SCHEMA, SQLITE_DBCONFIG_ENABLE_VIEW,
                                   SQLITE_DBCONFIG_ENABLE_TRIGGER,
                                   SQLITE_DBCONFIG_ENABLE_LOAD_EXTENSION, SQLITE_DBCONFIG_DQS_DML};

    for (size_t i = 0; i < COUNT_OF(disabled); i++)
        sqlite3_db_config(database, disabled[i], 0, NULL);
    sqlite3_db_config(database, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    sqlite3_drop_modules(database, NULL);
    sqlite3_limit(database, SQLITE_LIMIT_LENGTH, VALUE_LIMIT);
    sqlite3_limit(database, SQLITE_LIMIT_ATTACHED, 0);
    sqlite3_exec(database, "PRAGMA cell_size_check = ON; PRAGMA mmap_size = 0", NULL, NULL, NULL);
}

int sqlite_file_open(struct sqlite_file *opened, struct input *input, struct error *error)
{
    *opened = (struct sqlite_file){.descriptor = -1};
    if (!open_in_place(opened, input) && open_copy(opened, input, error))
        return -1;
    harden(opened->database);
    return 0;
}

void sqlite_file_close(struct sqlite_file *opened)
{
    sqlite3_close(opened->database);
    if (opened->descriptor >= 0)
        close(opened->descriptor);
}
