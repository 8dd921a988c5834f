// The portable dialect in Slang. The compiler adds KB_FLOAT64, the imports of maths.slang and the #line.
[__AttributeUsage(_AttributeTargets.Function)] struct vk_kernelAttribute {};
#define KB_KERNEL [vk_kernel]
#define KB_FUNCTION
#define KB_GLOBAL
#define KB_RESTRICT
#define KB_SHARED static groupshared
#define KB_LOCAL __ref
#define KB_REF(type) inout type
#define KB_PASS(variable) variable
#define KB_AT(reference) reference
#define KB_INOUT inout
#define KB_BIT_CAST(type, value) bit_cast<type>(value)
#define KB_BARRIER() AllMemoryBarrierWithGroupSync()

typedef int8_t kb_int8; typedef int16_t kb_int16; typedef int kb_int32; typedef int64_t kb_int64;
typedef uint8_t kb_uint8; typedef uint16_t kb_uint16; typedef uint kb_uint32; typedef uint64_t kb_uint64;
typedef int64_t kb_size; typedef int8_t char; typedef int16_t short; typedef int64_t long;

static uint3 vk_thread, vk_block;  // entry.slang sets these four
static int64_t3 vk_group, vk_size;
#define KB_LOCAL_ID(axis) ((kb_size)vk_thread[axis])
#define KB_LOCAL_SIZE(axis) ((kb_size)vk_block[axis])
#define KB_GROUP_ID(axis) vk_group[axis]
#define KB_GROUP_COUNT(axis) (vk_size[axis] / KB_LOCAL_SIZE(axis))
#define KB_GLOBAL_ID(axis) (vk_group[axis] * KB_LOCAL_SIZE(axis) + KB_LOCAL_ID(axis))
#define KB_GLOBAL_SIZE(axis) vk_size[axis]

#define KB_ATOMIC_ADD(place, value) __atomic_add(place, value)
#define KB_ATOMIC_MIN(place, value) __atomic_min(place, value)
#define KB_ATOMIC_MAX(place, value) __atomic_max(place, value)
#define KB_ATOMIC_AND(place, value) __atomic_and(place, value)
#define KB_ATOMIC_OR(place, value) __atomic_or(place, value)
#define KB_ATOMIC_EXCHANGE(place, value) __atomic_exchange(place, value)
#define KB_ATOMIC_COMPARE_EXCHANGE(place, expected, value) __atomic_compare_exchange(place, expected, value)

// Slang folds constants as if they were signed, so the compiler hides the largest from it in this.
uint64_t vk_unfolded(uint64_t value) { return spirv_asm { result:$$uint64_t = OpCopyObject $value }; }

#define INFINITY asfloat(0x7f800000u)
#define NAN asfloat(0x7fc00000u)
// Slang has no pointers to const and no _Pragma, and it reserves some ordinary words.
#define const
#define _Pragma(text)
#define none vk_none
