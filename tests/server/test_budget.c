/* The memory that connections share. */
#include "server/budget.h"
#include "tests/support/harness.h"

START_TEST(an_account_holds_no_more_than_it_leaves_free) {
    struct cobble_budget budget = {100};
    struct cobble_account first = {&budget}, second = {&budget};
    ck_assert(!cobble_account_take(&first, SIZE_MAX));
    ck_assert(!cobble_account_take(&first, 51));
    ck_assert(cobble_account_take(&first, 50));
    ck_assert(!cobble_account_take(&first, 1));
    ck_assert(!cobble_account_take(&second, 26));
    ck_assert(cobble_account_take(&second, 25));

    cobble_account_give(&first, 50);
    ck_assert(cobble_account_take(&second, 25));
    ck_assert_uint_eq(cobble_budget_free(&budget), 50);
}
END_TEST

START_TEST(any_number_of_greedy_accounts_leave_room_for_a_modest_one) {
    struct cobble_budget budget = {1000000};
    for (int i = 0; i < 10000; i++) {
        struct cobble_account greedy = {&budget};
        while (cobble_account_take(&greedy, 1000)) continue;
    }
    ck_assert(cobble_account_take(&(struct cobble_account){&budget}, 500));
}
END_TEST

START_TEST(the_fair_share_is_among_those_that_hold_something) {
    struct cobble_budget budget = {1000};
    struct cobble_account first = {&budget}, second = {&budget}, idle = {&budget};
    ck_assert(cobble_account_take(&idle, 0));
    ck_assert(cobble_account_take(&first, 50) && cobble_account_take(&first, 50));
    ck_assert(cobble_account_take(&second, 100));
    ck_assert_uint_eq(cobble_fair_share(&budget), 800 / 4 / 2);

    cobble_account_give(&idle, 0);
    cobble_account_give(&second, 100);
    ck_assert_uint_eq(cobble_fair_share(&budget), 900 / 4);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, an_account_holds_no_more_than_it_leaves_free);
    tcase_add_test(tests, any_number_of_greedy_accounts_leave_room_for_a_modest_one);
    tcase_add_test(tests, the_fair_share_is_among_those_that_hold_something);
}
