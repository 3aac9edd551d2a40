/*
 * Clients that each send a request, wait for the answer and time it.
 *
 *   requests CLIENTS MS own LOOKUPS      against a thread for each client, in this process. A
 *                                        request takes one mutex 8 times, for LOOKUPS tree
 * searches. requests CLIENTS MS memcached SOCKET against memcached. A request stores and fetches a
 * few keys.
 */
#include <search.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "bench/limits.h"
#include "bench/programs/program.h"

enum {
    CLIENTS_MAX = 256,
    SAMPLES_MAX = 1 << 20,
    SECTIONS_PER_REQUEST = 8,
    KEYS = 1024,
    HOT_KEYS = 4, /* memcached locks by key, so only a few keys make it contend */
    MESSAGE_MAX = 4096
};

struct client {
    int socket;
    int server_socket;
    uint32_t seed;
    size_t answered;
    uint64_t *latencies_ns;
    pthread_t thread;
};

struct row {
    uint32_t key;
    uint64_t hits;
};

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static void *table;
static unsigned lookups;
static void (*ask)(struct client *client);
static pthread_barrier_t ready;
static atomic_bool stop; /* relaxed: a stop that is seen late adds one request at most */

static uint32_t next_key(uint32_t *seed)
{
    *seed = *seed * 747796405 + 2891336453;
    return (*seed >> 16) % KEYS;
}

static int by_key(const void *left, const void *right)
{
    return (int)((const struct row *)left)->key - (int)((const struct row *)right)->key;
}

static void fill_table(void)
{
    static struct row rows[KEYS];
    for (uint32_t key = 0; key < KEYS; key++) {
        rows[key].key = key;
        if (!tsearch(&rows[key], &table, by_key))
            err(1, "cannot fill the table");
    }
}

static void *serve(void *argument)
{
    int connection = ((struct client *)argument)->server_socket;
    for (uint32_t seed = 0; read(connection, &seed, sizeof seed) == sizeof seed;) {
        for (unsigned section = 0; section < SECTIONS_PER_REQUEST; section++) {
            pthread_mutex_lock(&table_lock);
            for (unsigned i = 0; i < lookups; i++) {
                struct row wanted = {.key = next_key(&seed)};
                (*(struct row **)tfind(&wanted, &table, by_key))->hits++;
            }
            pthread_mutex_unlock(&table_lock);
        }
        if (write(connection, &seed, sizeof seed) != sizeof seed)
            err(1, "cannot answer");
    }
    return NULL;
}

static void ask_own(struct client *client)
{
    if (write(client->socket, &client->seed, sizeof client->seed) != sizeof client->seed ||
        read(client->socket, &client->seed, sizeof client->seed) != sizeof client->seed)
        err(1, "the server did not answer");
}

static void ask_memcached(struct client *client)
{
    static const char last_line[] = "END\r\n";
    char message[MESSAGE_MAX];
    int size = sprintf(message, "set k%u 0 0 5 noreply\r\nvalue\r\nget",
                       next_key(&client->seed) % HOT_KEYS);
    for (unsigned i = 0; i < 2 * SECTIONS_PER_REQUEST; i++)
        size += sprintf(message + size, " k%u", next_key(&client->seed) % HOT_KEYS);
    size += sprintf(message + size, "\r\n");
    if (write(client->socket, message, (size_t)size) != size)
        err(1, "cannot write to memcached");
    for (size_t used = 0; !memmem(message, used, last_line, strlen(last_line));) {
        ssize_t got = read(client->socket, message + used, sizeof message - used);
        if (got <= 0 || memmem(message + used, (size_t)got, "ERROR", strlen("ERROR")))
            errx(1, "memcached did not answer");
        used += (size_t)got;
    }
}

static void *run_client(void *argument)
{
    struct client *client = argument;
    pthread_barrier_wait(&ready);
    do {
        uint64_t asked = now_ns();
        ask(client);
        client->latencies_ns[client->answered++ % SAMPLES_MAX] = now_ns() - asked;
    } while (!atomic_load_explicit(&stop, memory_order_relaxed));
    return NULL;
}

static void connect_own(struct client *client)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, pair) != 0)
        err(1, "cannot make a connection");
    client->socket = pair[0];
    client->server_socket = pair[1];
    pthread_detach(start_thread(serve, client));
}

static void connect_to(struct client *client, const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    client->socket = socket(AF_UNIX, SOCK_STREAM, 0);
    if (connect(client->socket, (struct sockaddr *)&address, sizeof address) != 0)
        err(1, "cannot connect to %s", path);
}

static int by_value(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

int main(int argc, char **argv)
{
    bool own = argc == 5 && strcmp(argv[3], "own") == 0;
    if (argc != 5 || (!own && strcmp(argv[3], "memcached") != 0))
        errx(2, "usage: requests CLIENTS MS own LOOKUPS | requests CLIENTS MS memcached SOCKET");
    unsigned count = number_in(argv[1], 1, CLIENTS_MAX);
    unsigned ms = number_in(argv[2], 1, PASS_MS_MAX);
    lookups = own ? number_in(argv[4], 1, KEYS) : 0;
    ask = own ? ask_own : ask_memcached;
    fill_table();

    static struct client clients[CLIENTS_MAX];
    uint64_t *latencies = calloc((size_t)count * SAMPLES_MAX, sizeof *latencies);
    if (!latencies)
        err(1, "cannot keep the latencies");
    pthread_barrier_init(&ready, NULL, count + 1);
    for (unsigned i = 0; i < count; i++) {
        clients[i].seed = i;
        clients[i].latencies_ns = latencies + (size_t)i * SAMPLES_MAX;
        if (own)
            connect_own(&clients[i]);
        else
            connect_to(&clients[i], argv[4]);
        clients[i].thread = start_thread(run_client, &clients[i]);
    }
    uint64_t started = now_ns();
    pthread_barrier_wait(&ready);
    usleep(ms * 1000);
    atomic_store_explicit(&stop, true, memory_order_relaxed);
    for (unsigned i = 0; i < count; i++)
        pthread_join(clients[i].thread, NULL);
    double seconds = (double)(now_ns() - started) / 1e9;

    size_t answered = 0;
    size_t kept = 0;
    for (const struct client *client = clients; client < clients + count; client++) {
        size_t samples = client->answered < SAMPLES_MAX ? client->answered : SAMPLES_MAX;
        memmove(latencies + kept, client->latencies_ns, samples * sizeof *latencies);
        kept += samples;
        answered += client->answered;
    }
    qsort(latencies, kept, sizeof *latencies, by_value);
    uint64_t tail_ns = latencies[kept - 1 - kept / 1000];
    printf("{\"per_second\": %.1f, \"p999_us\": %.1f}\n", (double)answered / seconds,
           (double)tail_ns / 1e3);
    free(latencies);
    return 0;
}
