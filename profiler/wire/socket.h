/* The address of a collector. */
#pragma once

#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

/*
 * Fills in the abstract address `name`, which needs no file and vanishes with its owner. Returns
 * its length, or 0 if the name is too long.
 */
static inline socklen_t wire_socket_address(const char *name, struct sockaddr_un *address)
{
    size_t size = strlen(name);

    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (size + 1 >= sizeof(address->sun_path))
        return 0;
    memcpy(address->sun_path + 1, name, size + 1);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + size);
}
