/* Preloaded into Chromium, which fails all its requests whenever the machine gains or loses an address, as it does
   with each test host. This keeps it from subscribing to that news. */

#include <linux/netlink.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

int bind(int socket, const struct sockaddr *address, socklen_t length) {
    struct sockaddr_nl unsubscribed = {.nl_family = AF_NETLINK};
    if (address->sa_family == AF_NETLINK) return syscall(SYS_bind, socket, &unsubscribed, sizeof unsubscribed);
    return syscall(SYS_bind, socket, address, length);
}
