#include "store/claim.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/text.h"

#define ATTEMPTS 8

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    (void)remove(path);
    return 0;
}

void folder_remove(const char *path)
{
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static bool is_id(const char *name)
{
    return strspn(name, "0123456789abcdef") == CLAIM_ID_DIGITS && !name[CLAIM_ID_DIGITS];
}

static void claim_forget(struct claim *claim)
{
    if (claim->fd >= 0)
        close(claim->fd);
    free(claim->path);
    free(claim->folder);
    *claim = (struct claim){0};
}

bool claim_take(struct claim *claim, const char *store_folder, const char *id)
{
    struct flock lock = {.l_type = F_WRLCK};
    struct stat status;

    if (!is_id(id))
        return false;
    memcpy(claim->id, id, sizeof(claim->id));
    claim->path = text_format("%s/claims/%s", store_folder, id);
    claim->folder = text_format("%s/profiles/%s", store_folder, id);
    claim->fd = claim->path ? open(claim->path, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    /* A sweep may have removed the file between our opening it and locking it. */
    if (claim->folder && claim->fd >= 0 && fcntl(claim->fd, F_OFD_SETLK, &lock) == 0 &&
        fstat(claim->fd, &status) == 0 && status.st_nlink)
        return true;
    claim_forget(claim);
    return false;
}

int claim_new(struct claim *claim, const char *store_folder, struct error *error)
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        char id[CLAIM_ID_DIGITS + 1];
        uint64_t number;

        if (getrandom(&number, sizeof(number), 0) != sizeof(number))
            continue;
        (void)snprintf(id, sizeof(id), "%016" PRIx64, number);
        if (!claim_take(claim, store_folder, id))
            continue;
        if (mkdir(claim->folder, 0700) == 0)
            return 0;
        error_errno(error, "cannot create %s", claim->folder);
        claim_release(claim, false);
        return -1;
    }
    return error_errno(error, "cannot write to the store %s", store_folder);
}

void claim_release(struct claim *claim, bool remove_folder)
{
    if (!claim->path)
        return;
    if (remove_folder)
        folder_remove(claim->folder);
    unlink(claim->path);
    claim_forget(claim);
}

bool claim_is_held(const char *store_folder, const char *id)
{
    char *path = text_format("%s/claims/%s", store_folder, id);
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    struct flock lock = {.l_type = F_RDLCK};
    bool held = fd >= 0 && fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;

    if (fd >= 0)
        close(fd);
    free(path);
    return held;
}

void claim_sweep(const char *store_folder, bool (*keep)(void *context, const char *id),
                 void *context)
{
    char *path = text_format("%s/claims", store_folder);
    DIR *claims = path ? opendir(path) : NULL;

    for (struct dirent *entry; claims && (entry = readdir(claims));) {
        struct claim claim = {0};

        if (claim_take(&claim, store_folder, entry->d_name))
            claim_release(&claim, !keep(context, claim.id));
    }
    if (claims)
        closedir(claims);
    free(path);
}
