/* Memory that all connections share, under a hard limit. Any thread may call any of this.
 *
 * No connection may hold more than it leaves free. So however many greedy clients come, there is
 * always room for one that asks for less than they do. */
#ifndef COBBLE_SERVER_BUDGET_H
#define COBBLE_SERVER_BUDGET_H

#include "base/bytes.h"

#include <stdatomic.h>

struct cobble_budget {
    _Alignas(64) atomic_size_t free;
    atomic_size_t holders; /* Accounts that hold any of it. */
};

/* One connection's part. */
struct cobble_account {
    struct cobble_budget *budget;
    size_t held;
};

static inline size_t cobble_budget_free(const struct cobble_budget *budget) {
    return atomic_load_explicit(&budget->free, memory_order_relaxed);
}

/* It shrinks as more hold memory and as less is free, so that thousands of slow clients still fit.
 */
static inline size_t cobble_fair_share(const struct cobble_budget *budget) {
    return cobble_budget_free(budget) / (4 * cobble_max(budget->holders, 1));
}

static inline bool cobble_account_fits(const struct cobble_account *account, size_t size,
                                       size_t free) {
    return size <= free && account->held + size <= free - size;
}

static inline bool cobble_account_take(struct cobble_account *account, size_t size) {
    size_t free = cobble_budget_free(account->budget);
    do {
        if (!cobble_account_fits(account, size, free)) return false;
    } while (!atomic_compare_exchange_weak(&account->budget->free, &free, free - size));
    if (size && !account->held) account->budget->holders++;
    account->held += size;
    return true;
}

static inline void cobble_account_give(struct cobble_account *account, size_t size) {
    account->held -= size;
    if (size && !account->held) account->budget->holders--;
    atomic_fetch_add(&account->budget->free, size);
}

#endif
