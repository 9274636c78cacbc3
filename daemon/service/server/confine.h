/* The system calls that are left to the server, so that whoever takes it over can do little with it. */
#pragma once

/* From here on this process can read files, accept on `listen_fd`, and talk over the descriptors that it
 * has. Any other call fails with ENOSYS, and so may libc's accept4(), sendmsg() and recvmsg(): make those
 * through syscall(). */
int confine_server(int listen_fd, int channel_fd);
