#include "tools/stacks/unwind.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/memory.h"
#include "tools/proc/tasks.h"

enum {
    /* Threads sleep in few places, and comparing a stack is a hundred times cheaper than libdw. */
    KNOWN_MAX = 128,
    /* How far above the stack pointer a frame record is looked for, and how many are tried. */
    GUESS_WORDS = 1024,
    GUESS_TRIES = 8
};

/* A trace, and the words of the stack that held its return addresses. */
struct known_trace {
    struct trace trace;
    uint32_t words[TRACE_DEPTH_MAX]; /* [0] is not used */
};

struct unwinder {
    Dwfl *dwfl;
    bool attached;
    void *vdso;
    struct known_trace *known;
    size_t known_count; /* of all there have been; the oldest give way */
    /* The work in hand. */
    const struct thread_stack *copy;
    uint64_t frame_pointer; /* a guess, or 0 */
    struct known_trace found;
    uint32_t words_read[REGISTERS_MAX]; /* since the last frame */
    size_t read_count;
    bool in_stack; /* each return address so far was in the stack, and not in a register */
    bool cut_short;
};

static int open_elf(Dwfl_Module *module, void **image, const char *name, Dwarf_Addr base,
                    char **path, Elf **elf)
{
    (void)module, (void)name, (void)base, (void)path;
    struct elf_file file;
    const struct module_entry *entry = &((const struct image *)*image)->module;
    if (!elf_file_open(&file, entry->path,
                       (struct build_id){entry->build_id, entry->build_id_size}))
        return -1;
    *elf = file.elf;
    return file.file;
}

static int find_elf(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                    char **path, Elf **elf)
{
    if (strcmp(name, VDSO_NAME) != 0)
        return open_elf(module, data, name, base, path, elf);
    struct unwinder *unwinder = *data;
    Dwarf_Addr end;
    (void)dwfl_module_info(module, NULL, NULL, &end, NULL, NULL, NULL, NULL);
    unwinder->vdso = allocate(end - base, 1);
    *elf = elf_memory(unwinder->vdso,
                      task_read_memory(unwinder->copy->thread, base, unwinder->vdso, end - base));
    return -1;
}

/* Call frame information is in the file itself. */
static int find_no_debug_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                              const char *path, const char *link, GElf_Word crc, char **found)
{
    (void)module, (void)data, (void)name, (void)base, (void)path, (void)link, (void)crc,
        (void)found;
    return -1;
}

static pid_t next_thread(Dwfl *dwfl, void *unwinder, void **thread)
{
    (void)dwfl;
    bool first = *thread == NULL;
    *thread = unwinder;
    return first;
}

static bool read_word(Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *word, void *context)
{
    (void)dwfl;
    struct unwinder *unwinder = context;
    const struct thread_stack *copy = unwinder->copy;
    uint64_t below = (copy->sp - address) / sizeof *word;
    if (copy->register_count > 0 && below > 0 && below <= RED_ZONE_WORDS) {
        *word = copy->red_zone[RED_ZONE_WORDS - below];
        return true;
    }
    uint64_t index = (address - copy->sp) / sizeof *word;
    struct trace *trace = &unwinder->found.trace;
    /* A signal handler may have a stack of its own. */
    if (index >= copy->word_count && trace->signal)
        return task_read_memory(copy->thread, address, word, sizeof *word) == sizeof *word;
    unwinder->cut_short |= address > copy->sp && index >= copy->word_count;
    if (index >= copy->word_count)
        return false;
    *word = copy->words[index];
    trace->words_used = index < trace->words_used ? trace->words_used : index + 1;
    if (unwinder->read_count < REGISTERS_MAX)
        unwinder->words_read[unwinder->read_count++] = (uint32_t)index;
    return true;
}

static bool set_registers(Dwfl_Thread *thread, void *context)
{
    const struct unwinder *unwinder = context;
    const struct thread_stack *copy = unwinder->copy;
    dwfl_thread_state_register_pc(thread, copy->pc);
    if (copy->register_count > 0)
        return dwfl_thread_state_registers(thread, 0, copy->register_count, copy->registers);
    return dwfl_thread_state_registers(thread, REGISTER_SP, 1, &copy->sp) &&
           (!unwinder->frame_pointer ||
            dwfl_thread_state_registers(thread, REGISTER_FP, 1, &unwinder->frame_pointer));
}

static struct unwinder *unwinder_new(const struct space *space, const struct thread_stack *copy)
{
    static const Dwfl_Callbacks files = {.find_elf = find_elf,
                                         .find_debuginfo = find_no_debug_file};
    static const Dwfl_Thread_Callbacks threads = {.next_thread = next_thread,
                                                  .memory_read = read_word,
                                                  .set_initial_registers = set_registers};
    struct unwinder *unwinder = allocate(1, sizeof *unwinder);
    unwinder->copy = copy;
    unwinder->dwfl = must(dwfl_begin(&files));
    for (size_t i = 0; i < space->count; i++) {
        const struct loaded_image *loaded = &space->images[i];
        Dwfl_Module *module = dwfl_report_module(unwinder->dwfl, loaded->image->path, loaded->start,
                                                 loaded->start + loaded->image->size);
        void **data;
        if (module && dwfl_module_info(module, &data, NULL, NULL, NULL, NULL, NULL, NULL))
            *data = strcmp(loaded->image->path, VDSO_NAME) == 0 ? (void *)unwinder
                                                                : (void *)(uintptr_t)loaded->image;
    }
    (void)dwfl_report_end(unwinder->dwfl, NULL, NULL);
    /* Any module tells libdw which CPU this is. */
    for (size_t i = 0; i < space->count && !unwinder->attached; i++) {
        Dwarf_Addr bias;
        Dwfl_Module *module = dwfl_addrmodule(unwinder->dwfl, space->images[i].start);
        Elf *elf = module ? dwfl_module_getelf(module, &bias) : NULL;
        unwinder->attached = elf && dwfl_attach_state(unwinder->dwfl, elf, 1, &threads, unwinder);
    }
    return unwinder;
}

static void unwinder_free(struct unwinder *unwinder)
{
    dwfl_end(unwinder->dwfl);
    free(unwinder->vdso);
    free(unwinder->known);
    free(unwinder);
}

static int add_frame(Dwfl_Frame *frame, void *context)
{
    struct unwinder *unwinder = context;
    struct trace *trace = &unwinder->found.trace;
    Dwarf_Addr pc;
    if (!dwfl_frame_pc(frame, &pc, NULL) || pc == 0)
        return DWARF_CB_ABORT;
    if (trace->depth > 0) {
        size_t at = 0;
        while (at < unwinder->read_count && unwinder->copy->words[unwinder->words_read[at]] != pc)
            at++;
        unwinder->in_stack &= at < unwinder->read_count;
        unwinder->found.words[trace->depth] = unwinder->in_stack ? unwinder->words_read[at] : 0;
    }
    unwinder->read_count = 0;
    /* To tell this, libdw reads the next frame, so it comes after the count has been cleared. */
    bool exact = false;
    if (!trace->signal && dwfl_frame_pc(frame, &pc, &exact) && exact)
        trace->signal = trace->depth;
    trace->addresses[trace->depth] = pc + (trace->depth == 0);
    return ++trace->depth < TRACE_DEPTH_MAX ? DWARF_CB_OK : DWARF_CB_ABORT;
}

enum ending {
    END_OUTERMOST,
    END_AT_FRAME_POINTER,
    END_UNEXPLAINED
};

/* libdw ends a stack in the same way whether it is complete or lacks a register. */
static enum ending ending_at(Dwfl *dwfl, uint64_t pc)
{
    Dwarf_Addr bias;
    Dwarf_Frame *frame;
    Dwarf_Op room[3];
    Dwarf_Op *ops;
    size_t count;
    enum ending ending = END_UNEXPLAINED;
    Dwfl_Module *module = dwfl_addrmodule(dwfl, pc);
    Dwarf_CFI *table = module ? dwfl_module_eh_cfi(module, &bias) : NULL;
    if (!table || dwarf_cfi_addrframe(table, pc - bias, &frame) != 0)
        return ending;
    int return_register = dwarf_frame_info(frame, NULL, NULL, NULL);
    if (dwarf_frame_register(frame, return_register, room, &ops, &count) == 0 && count == 0 && ops)
        ending = END_OUTERMOST;
    else if (dwarf_frame_cfa(frame, &ops, &count) == 0 && count == 1 &&
             ops[0].atom == DW_OP_bregx && ops[0].number == REGISTER_FP)
        ending = END_AT_FRAME_POINTER;
    free(frame);
    return ending;
}

static enum ending walk(struct unwinder *unwinder, uint64_t frame_pointer)
{
    struct trace *trace = &unwinder->found.trace;
    unwinder->frame_pointer = frame_pointer;
    trace->guessed = frame_pointer != 0;
    unwinder->in_stack = true;
    unwinder->cut_short = false;
    unwinder->read_count = trace->depth = trace->signal = trace->words_used = 0;
    if (unwinder->attached)
        (void)dwfl_getthread_frames(unwinder->dwfl, 1, add_frame, unwinder);
    if (trace->depth == 0)
        trace->addresses[trace->depth++] = unwinder->copy->pc + 1;
    enum ending ending = ending_at(unwinder->dwfl, trace->addresses[trace->depth - 1] - 1);
    trace->whole =
        ending == END_OUTERMOST || trace->depth == TRACE_DEPTH_MAX || unwinder->cut_short;
    return ending;
}

/*
 * Whether the call before `address` can be the one that entered the function at `pc`. It keeps out
 * most of what earlier calls have left in the stack.
 */
static bool could_have_called(int32_t thread, uint64_t address, uint64_t pc)
{
#ifdef __x86_64__
    enum {
        DIRECT = 5,    /* the length of E8 and an offset */
        LONGEST = 7,   /* of an indirect call, which starts with FF */
        STUB = 7,      /* room for ENDBR64, BND, and the FF 25 of a jump through the GOT */
        REACH = 0x4000 /* few functions are longer */
    };
    uint8_t code[LONGEST];
    int32_t offset;
    if (task_read_memory(thread, address - LONGEST, code, LONGEST) != LONGEST)
        return false;
    if (code[LONGEST - DIRECT] != 0xe8)
        return memchr(code, 0xff, LONGEST - 1) != NULL;
    memcpy(&offset, code + LONGEST - sizeof offset, sizeof offset);
    uint64_t target = address + (uint64_t)(int64_t)offset;
    return pc - target < REACH || (task_read_memory(thread, target, code, STUB) == STUB &&
                                   memmem(code, STUB, "\xff\x25", 2));
#else
    (void)thread, (void)address, (void)pc;
    return false;
#endif
}

/* A frame pointer points to a record of two words: the caller's, and the return address. */
static void guess_frame_pointer(struct unwinder *unwinder, const struct space *space)
{
    const struct thread_stack *copy = unwinder->copy;
    const struct known_trace stuck = unwinder->found;
    size_t last = stuck.trace.depth - 1;
    size_t first = last > 0 ? stuck.words[last] + 1 : 0;
    unsigned tries = 0;
    for (size_t i = first; i + 1 < copy->word_count && i < first + GUESS_WORDS; i++) {
        uint64_t record = copy->sp + i * sizeof *copy->words;
        if (record % (2 * sizeof record) != 0 || !space_place(space, copy->words[i + 1]).image ||
            !could_have_called(copy->thread, copy->words[i + 1], stuck.trace.addresses[last]))
            continue;
        (void)walk(unwinder, record);
        if (unwinder->found.trace.whole && unwinder->found.trace.depth > stuck.trace.depth)
            return;
        if (++tries == GUESS_TRIES)
            break;
    }
    unwinder->found = stuck;
}

static bool still_holds(const struct known_trace *known, const struct thread_stack *copy)
{
    bool same = known->trace.addresses[0] == copy->pc + 1;
    for (size_t i = 1; same && i < known->trace.depth; i++)
        same = known->words[i] < copy->word_count &&
               copy->words[known->words[i]] == known->trace.addresses[i];
    return same;
}

static void remember(struct unwinder *unwinder)
{
    if (unwinder->known_count < KNOWN_MAX)
        unwinder->known = grow(unwinder->known, unwinder->known_count, sizeof *unwinder->known);
    unwinder->known[unwinder->known_count++ % KNOWN_MAX] = unwinder->found;
}

bool unwind_known(const struct space *space, const struct thread_stack *copy, struct trace *trace)
{
    const struct unwinder *unwinder = space->unwinder;
    bool found = false;
    /* A trace that rests on a guess serves only if there is no better. */
    for (size_t i = 0;
         unwinder && i < unwinder->known_count && i < KNOWN_MAX && (!found || trace->guessed);
         i++) {
        bool outdone = unwinder->known[i].trace.guessed && (found || copy->register_count > 0);
        if (!outdone && still_holds(&unwinder->known[i], copy)) {
            *trace = unwinder->known[i].trace;
            found = true;
        }
    }
    return found;
}

void unwind(struct space *space, const struct thread_stack *copy, struct trace *trace)
{
    if (unwind_known(space, copy, trace))
        return;
    if (!space->unwinder)
        space->unwinder = unwinder_new(space, copy);
    space->free_unwinder = unwinder_free;
    struct unwinder *unwinder = space->unwinder;
    unwinder->copy = copy;
    if (walk(unwinder, 0) == END_AT_FRAME_POINTER && !unwinder->found.trace.whole &&
        copy->register_count == 0)
        guess_frame_pointer(unwinder, space);
    *trace = unwinder->found.trace;
    if (trace->whole && trace->depth > 1 && unwinder->in_stack)
        remember(unwinder);
}

void trace_places(const struct space *space, const struct trace *trace, struct image_place *places)
{
    for (size_t i = 0; i < trace->depth; i++)
        places[i] = space_place(space, trace->addresses[i]);
}
