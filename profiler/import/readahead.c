#include "profiler/import/readahead.h"

#include <pthread.h>
#include <stdlib.h>

#define PIECE_BYTES ((size_t)256 << 10)
#define PIECES 24

struct readahead {
    struct decoder *decoder;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    /* Counts of pieces. Piece n lies in slot n % PIECES; the last one taken is still in use. */
    uint64_t made, taken;
    bool ended, stopping;
    struct error failure; /* the reader's to see once `ended` is set */
    struct piece pieces[PIECES];
    char bytes[PIECES][PIECE_BYTES];
};

static void *produce(void *argument)
{
    struct readahead *ahead = argument;

    pthread_mutex_lock(&ahead->lock);
    while (!ahead->ended && !ahead->stopping) {
        size_t slot = ahead->made % PIECES;
        ssize_t count;

        if (ahead->made - ahead->taken == PIECES - 1) {
            pthread_cond_wait(&ahead->changed, &ahead->lock);
            continue;
        }
        pthread_mutex_unlock(&ahead->lock);
        count = decoder_read(ahead->decoder, ahead->bytes[slot], PIECE_BYTES, &ahead->failure);
        pthread_mutex_lock(&ahead->lock);
        ahead->ended = count <= 0;
        if (count > 0) {
            ahead->pieces[slot] =
                (struct piece){ahead->bytes[slot], (size_t)count, decoder_position(ahead->decoder)};
            ahead->made++;
        }
        pthread_cond_signal(&ahead->changed);
    }
    pthread_mutex_unlock(&ahead->lock);
    return NULL;
}

struct readahead *readahead_start(struct decoder *decoder)
{
    struct readahead *ahead = calloc(1, sizeof(*ahead));

    if (!ahead)
        return NULL;
    ahead->decoder = decoder;
    pthread_mutex_init(&ahead->lock, NULL);
    pthread_cond_init(&ahead->changed, NULL);
    if (pthread_create(&ahead->thread, NULL, produce, ahead) == 0)
        return ahead;
    free(ahead);
    return NULL;
}

int readahead_next(struct readahead *ahead, struct piece *piece, struct error *error)
{
    pthread_mutex_lock(&ahead->lock);
    while (ahead->taken == ahead->made && !ahead->ended)
        pthread_cond_wait(&ahead->changed, &ahead->lock);
    if (ahead->taken < ahead->made)
        *piece = ahead->pieces[ahead->taken++ % PIECES];
    else
        *piece = (struct piece){"", 0, decoder_position(ahead->decoder)};
    pthread_cond_signal(&ahead->changed);
    pthread_mutex_unlock(&ahead->lock);
    if (piece->size || ahead->failure.kind == ERROR_NONE)
        return 0;
    return error_set(error, ahead->failure.kind, "%s", error_message(&ahead->failure));
}

void readahead_stop(struct readahead *ahead)
{
    if (!ahead)
        return;
    pthread_mutex_lock(&ahead->lock);
    ahead->stopping = true;
    pthread_cond_signal(&ahead->changed);
    pthread_mutex_unlock(&ahead->lock);
    pthread_join(ahead->thread, NULL);
    pthread_cond_destroy(&ahead->changed);
    pthread_mutex_destroy(&ahead->lock);
    error_clear(&ahead->failure);
    free(ahead);
}
