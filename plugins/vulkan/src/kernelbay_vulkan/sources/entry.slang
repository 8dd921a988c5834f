// The shader that calls a kernel. The words are the launch's size, this dispatch's first block, and the arguments.
uniform uint64_t vk_words[VK_WORDS];

[shader("compute")] [numthreads(VK_BLOCK)]
void vk_main(uint3 thread: SV_GroupThreadID, uint3 group: SV_GroupID) {
    spirv_asm { VK_MODES };
    vk_thread = thread;
    vk_block = uint3(VK_BLOCK);
    vk_size = int64_t3(vk_words[0], vk_words[1], vk_words[2]);
    vk_group = int64_t3(vk_words[3] + group.x, vk_words[4] + group.y, vk_words[5] + group.z);
    if (VK_USES_BLOCKS || vk_group.x * vk_block.x + thread.x < vk_size.x) VK_CALL;
}
