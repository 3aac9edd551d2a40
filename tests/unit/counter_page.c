/* Reads counters from simulated pages and a simulated register, since few VMs have a PMU. */
#include "interpose/record/counters/page.h"
#include "tests/support/unit.h"

static struct {
    struct perf_event_mmap_page page;
    uint64_t ring[sizeof(struct perf_event_mmap_page) / 8];
} memory;

static uint64_t register_value;
static unsigned switches_to_come;

static uint64_t simulated_register(uint32_t index)
{
    assert_int_equal(index, memory.page.index - 1);
    uint64_t value = register_value;
    if (switches_to_come > 0) { /* the kernel moves the count from the register to the page */
        switches_to_come--;
        memory.page.lock += 2;
        memory.page.offset += (int64_t)register_value;
        register_value = 0;
    }
    return value;
}

static struct counter simulated(enum event_source source)
{
    memory.page = (struct perf_event_mmap_page){.index = 3, .offset = 1000, .pmc_width = 48};
    memory.page.cap_user_rdpmc = 1;
    register_value = 0;
    switches_to_come = 0;
    return (struct counter){
        .page = &memory.page, .size = sizeof memory, .source = source, .opened_ns = 5000};
}

static uint64_t value_at(const struct counter *counter, uint64_t now)
{
    struct counter_reading reading;
    assert_true(counter_read(counter, now, simulated_register, &reading));
    return reading.value;
}

static void a_register_is_signed_and_added_to_the_offset(void **state)
{
    (void)state;
    struct counter counter = simulated(SOURCE_HARDWARE);
    register_value = 234;
    assert_int_equal(value_at(&counter, 0), 1234);
    register_value = (UINT64_C(1) << 48) - 100;
    assert_int_equal(value_at(&counter, 0), 900);
}

static void a_context_switch_in_mid_read_is_retried(void **state)
{
    (void)state;
    struct counter counter = simulated(SOURCE_HARDWARE);
    register_value = 234;
    switches_to_come = 1;
    assert_int_equal(value_at(&counter, 0), 1234);
    switches_to_come = 100;
    assert_false(counter_read(&counter, 0, simulated_register, &(struct counter_reading){0}));
}

static void a_counter_without_its_register_is_not_read_as_zero(void **state)
{
    (void)state;
    struct counter_reading reading;
    struct counter counter = simulated(SOURCE_HARDWARE);
    memory.page.time_enabled = 70;
    memory.page.time_running = 50;
    assert_true(counter_read(&counter, 0, simulated_register, &reading));
    assert_int_equal(reading.missed_ns, 20);
    memory.page.index = 0;
    assert_false(counter_read(&counter, 0, simulated_register, &reading));
}

static void a_clock_adds_the_time_since_the_thread_got_its_cpu(void **state)
{
    (void)state;
    struct counter counter = simulated(SOURCE_CLOCK);
    assert_int_equal(value_at(&counter, 5300), 300); /* it has had it since the opening */
    memory.page.data_head = 3 * sizeof memory.ring;  /* the ring has just wrapped */
    memory.ring[sizeof memory.ring / 8 - 1] = 9000;
    assert_int_equal(value_at(&counter, 9050), 1050);
    assert_int_equal(value_at(&counter, 8000), 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_register_is_signed_and_added_to_the_offset),
        cmocka_unit_test(a_context_switch_in_mid_read_is_retried),
        cmocka_unit_test(a_counter_without_its_register_is_not_read_as_zero),
        cmocka_unit_test(a_clock_adds_the_time_since_the_thread_got_its_cpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
