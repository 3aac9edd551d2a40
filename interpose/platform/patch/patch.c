#include "interpose/platform/patch/patch.h"

#include <sys/mman.h>

#include "interpose/platform/patch/memo.h"
#include "interpose/platform/patch/pages.h"

enum {
    ISLAND_ALIGNMENT = 64
};

/* Reads the whole function, for anything that would make a correct move of its start unsafe. */
static const char *check_body(struct decoder *decoder, const struct symbol *function,
                              const struct plan *plan)
{
    const uintptr_t end = function->address + function->size;
    bool leaves = false;
    for (uintptr_t at = function->address; at < end;) {
        const cs_insn *instruction = decode(decoder, at, end);
        if (!instruction && this_cpu.instruction_size == 0)
            return UNDECODABLE;
        at += instruction ? instruction->size : this_cpu.instruction_size;
        struct flow flow = instruction ? this_cpu.flow(instruction) : (struct flow){0};
        if (flow.jumps_indirectly)
            return "it has an indirect jump, which might land in the instructions to be moved";
        if (flow.target - plan->jump.address < plan->replaced)
            return "it jumps back into the instructions to be moved";
        leaves |= flow.calls || (flow.target != 0 && !symbol_covers(function, flow.target));
    }
    /* A compiler that sees all of a function may keep values in registers that it leaves alone. */
    return leaves ? NULL
                  : "it calls nothing, so its callers may count on registers that a hook uses";
}

static const char *make_plan(struct decoder *decoder, const struct patch *patch, struct memo *memo,
                             struct plan *plan)
{
    if (!this_cpu.plan)
        return "code cannot be patched on this kind of CPU";
    if (patch->target.type != STT_FUNC)
        return "the program does not export it";
    if (plan->island.address == 0 ||
        patch->target.address - plan->island.address >= this_cpu.reach - CODE_MAX)
        return "there is no free memory within a jump of it";
    if (memo && memo_recall(memo, patch, plan))
        return NULL;
    const char *obstacle = decoder_open(decoder, this_cpu.decoder_arch, this_cpu.decoder_mode);
    if (!obstacle)
        obstacle = this_cpu.plan(decoder, patch, plan);
    if (!obstacle)
        obstacle = check_body(decoder, &patch->target, plan);
    if (!obstacle && memo)
        memo_keep(memo, patch, plan);
    return obstacle;
}

/* Writes the first patch, and with it the others that begin on its page. */
static bool redirect_page(struct patch *const *patches, const struct plan *plans, size_t count)
{
    const struct code *jumps[PATCHES_MAX + 1] = {0};
    struct patch *neighbours[PATCHES_MAX];
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        if (patches[i]->obstacle || page_of(&plans[i].jump) != page_of(&plans[0].jump))
            continue;
        patches[i]->original = (void (*)(void))plans[i].original;
        neighbours[found] = patches[i];
        jumps[found++] = &plans[i].jump;
    }
    const char *obstacle = text_replace(jumps);
    while (found-- > 0)
        neighbours[found]->obstacle = obstacle;
    return !obstacle;
}

/* The islands lie side by side, so that all the hooks together take one entry of the TLB. */
void patch_functions(struct patch *const *patches, size_t count, struct memo *memos)
{
    struct decoder decoder = {0};
    struct plan plans[PATCHES_MAX];
    const size_t size = count * CODE_MAX;
    const uintptr_t islands = islands_reserve(size);
    uintptr_t next = islands;
    for (size_t i = 0; i < count; i++) {
        const struct code *island = &plans[i].island;
        plans[i] = (struct plan){.island.address = next};
        patches[i]->obstacle = make_plan(&decoder, patches[i], memos ? &memos[i] : NULL, &plans[i]);
        if (patches[i]->obstacle)
            continue;
        memcpy((void *)island->address, island->bytes, island->size);
        next += (island->size + ISLAND_ALIGNMENT - 1) / ISLAND_ALIGNMENT * ISLAND_ALIGNMENT;
    }
    decoder_close(&decoder);
    const char *obstacle = next != islands ? islands_seal(islands, size) : NULL;
    bool is_used = false;
    for (size_t i = 0; i < count; i++)
        patches[i]->obstacle = patches[i]->obstacle ? patches[i]->obstacle : obstacle;
    for (size_t i = 0; i < count; i++) {
        if (!patches[i]->obstacle && !patches[i]->original)
            is_used |= redirect_page(patches + i, plans + i, count - i);
    }
    if (islands != 0 && !is_used)
        (void)munmap((void *)islands, size);
}
