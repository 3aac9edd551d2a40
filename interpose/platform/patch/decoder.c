#include "interpose/platform/patch/decoder.h"

#include <dlfcn.h>

#define SPELLING(number) SPELLING_OF(number)
#define SPELLING_OF(number) #number
/* Its structures change between major versions, so only the one built against will do. */
#define CAPSTONE "libcapstone.so." SPELLING(CS_API_MAJOR)

#define FIND(pointer, name) (*(void **)&(pointer) = dlsym(decoder->library, #name))

static const char *load(struct decoder *decoder, cs_arch arch, cs_mode mode)
{
    __typeof__(cs_open) *open_handle = NULL;
    __typeof__(cs_option) *set_option = NULL;
    __typeof__(cs_malloc) *make_instruction = NULL;
    *decoder = (struct decoder){.library = dlopen(CAPSTONE, RTLD_NOW | RTLD_LOCAL)};
    if (!decoder->library || !FIND(open_handle, cs_open) || !FIND(set_option, cs_option) ||
        !FIND(make_instruction, cs_malloc) || !FIND(decoder->decode, cs_disasm_iter) ||
        !FIND(decoder->free, cs_free) || !FIND(decoder->close, cs_close)) {
        (void)dlerror(); /* or the host would find this error later */
        return "the instruction decoder " CAPSTONE " could not be loaded; install Capstone";
    }
    if (open_handle(arch, mode, &decoder->handle) == CS_ERR_OK &&
        set_option(decoder->handle, CS_OPT_DETAIL, CS_OPT_ON) == CS_ERR_OK)
        decoder->instruction = make_instruction(decoder->handle);
    return decoder->instruction ? NULL : CAPSTONE " cannot decode this CPU's instructions";
}

const char *decoder_open(struct decoder *decoder, cs_arch arch, cs_mode mode)
{
    if (!decoder->instruction && !decoder->obstacle)
        decoder->obstacle = load(decoder, arch, mode);
    return decoder->obstacle;
}

void decoder_close(struct decoder *decoder)
{
    if (decoder->instruction)
        decoder->free(decoder->instruction, 1);
    if (decoder->handle)
        (void)decoder->close(&decoder->handle);
    if (decoder->library)
        (void)dlclose(decoder->library);
}

const cs_insn *decode(struct decoder *decoder, uintptr_t address, uintptr_t end)
{
    const uint8_t *bytes = (const uint8_t *)address;
    size_t size = address < end ? end - address : 0;
    uint64_t runs_at = address;
    return decoder->decode(decoder->handle, &bytes, &size, &runs_at, decoder->instruction)
               ? decoder->instruction
               : NULL;
}
