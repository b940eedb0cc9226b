/* Keeps fork() from happening while another thread is inside OpenSSL, which has no handlers of its
 * own. A lock held then would stay held in the child, and its first connection would hang. */
#ifndef COBBLE_CLIENT_FORK_GATE_H
#define COBBLE_CLIENT_FORK_GATE_H

void cobble_fork_gate_enter(void);
void cobble_fork_gate_leave(const void *scope); /* A cleanup is given its variable's address. */

/* Until the end of the block, which must not wait for the network or hold off forks again. */
#define COBBLE_HOLD_OFF_FORKS() \
    cobble_fork_gate_enter();   \
    __attribute__((cleanup(cobble_fork_gate_leave), unused)) char fork_gate_scope = 0

#endif
