#include "interpose/platform/patch/patch.h"

#include "interpose/platform/patch/pages.h"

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

static const char *redirect(struct decoder *decoder, struct patch *patch)
{
    if (patch->target.type != STT_FUNC)
        return "the program does not export it";
    struct plan plan = {0};
    const char *obstacle = island_reserve(&plan.island, patch->target.address, this_cpu.reach);
    if (obstacle)
        return obstacle;
    obstacle = this_cpu.plan(decoder, patch, &plan);
    if (!obstacle)
        obstacle = check_body(decoder, &patch->target, &plan);
    if (!obstacle)
        obstacle = island_seal(&plan.island);
    if (!obstacle) {
        patch->original = (void (*)(void))plan.original;
        obstacle = text_replace(&plan.jump);
    }
    if (obstacle)
        island_release(&plan.island);
    return obstacle;
}

void patch_functions(struct patch *const *patches, size_t count)
{
    struct decoder decoder = {0};
    const char *obstacle =
        this_cpu.plan ? decoder_open(&decoder, this_cpu.decoder_arch, this_cpu.decoder_mode)
                      : "code cannot be patched on this kind of CPU";
    for (size_t i = 0; i < count; i++)
        patches[i]->obstacle = obstacle ? obstacle : redirect(&decoder, patches[i]);
    decoder_close(&decoder);
}
