/* Preloaded, it stands for a network that damages data: it flips a bit in what sockets receive.
 * It touches only the elements that `ripstop check` sends, so headers stay whole and calls return. */
#define _GNU_SOURCE
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* From one element to the next, a rank's data grows by 2^40 and one more than the rank. */
static int are_elements(const unsigned char *at, uint64_t step)
{
    uint64_t word[3];
    memcpy(word, at, sizeof word);
    return word[1] - word[0] == step && word[2] - word[1] == step;
}

static void damage(unsigned char *bytes, size_t len)
{
    for (size_t at = 0; at + 24 <= len && at < 4096; at++)
        for (uint64_t multiple = 1; multiple <= 2; multiple++)
            if (are_elements(bytes + at, (1ull << 40) + multiple)) {
                bytes[at + 8] ^= 1;
                return;
            }
}

ssize_t recvmsg(int socket, struct msghdr *message, int flags)
{
    ssize_t received = syscall(SYS_recvmsg, socket, message, flags);
    size_t left = received > 0 ? (size_t)received : 0;
    for (size_t i = 0; i < message->msg_iovlen && left > 0; i++) {
        size_t len = message->msg_iov[i].iov_len < left ? message->msg_iov[i].iov_len : left;
        damage(message->msg_iov[i].iov_base, len);
        left -= len;
    }
    return received;
}

ssize_t recv(int socket, void *buffer, size_t len, int flags)
{
    struct iovec piece = {buffer, len};
    return recvmsg(socket, &(struct msghdr){.msg_iov = &piece, .msg_iovlen = 1}, flags);
}
