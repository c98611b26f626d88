//! The encodings of each vector instruction.

use iced_x86::Code::{self, *};

/// For AVX2 in f32 and f64, then for AVX-512 in f32 and f64.
pub type Opcode = [Code; 4];

/// The last operand of [`COMPARE`].
pub mod predicate {
    pub const EQUAL: i32 = 0;
    pub const LESS: i32 = 1;
    pub const LESS_EQUAL: i32 = 2;
    /// True for a NaN too.
    pub const NOT_EQUAL: i32 = 4;
}

pub const ADD: Opcode = [
    VEX_Vaddps_ymm_ymm_ymmm256,
    VEX_Vaddpd_ymm_ymm_ymmm256,
    EVEX_Vaddps_zmm_k1z_zmm_zmmm512b32_er,
    EVEX_Vaddpd_zmm_k1z_zmm_zmmm512b64_er,
];
pub const SUB: Opcode = [
    VEX_Vsubps_ymm_ymm_ymmm256,
    VEX_Vsubpd_ymm_ymm_ymmm256,
    EVEX_Vsubps_zmm_k1z_zmm_zmmm512b32_er,
    EVEX_Vsubpd_zmm_k1z_zmm_zmmm512b64_er,
];
pub const MUL: Opcode = [
    VEX_Vmulps_ymm_ymm_ymmm256,
    VEX_Vmulpd_ymm_ymm_ymmm256,
    EVEX_Vmulps_zmm_k1z_zmm_zmmm512b32_er,
    EVEX_Vmulpd_zmm_k1z_zmm_zmmm512b64_er,
];
pub const DIV: Opcode = [
    VEX_Vdivps_ymm_ymm_ymmm256,
    VEX_Vdivpd_ymm_ymm_ymmm256,
    EVEX_Vdivps_zmm_k1z_zmm_zmmm512b32_er,
    EVEX_Vdivpd_zmm_k1z_zmm_zmmm512b64_er,
];
pub const MIN: Opcode = [
    VEX_Vminps_ymm_ymm_ymmm256,
    VEX_Vminpd_ymm_ymm_ymmm256,
    EVEX_Vminps_zmm_k1z_zmm_zmmm512b32_sae,
    EVEX_Vminpd_zmm_k1z_zmm_zmmm512b64_sae,
];
pub const MAX: Opcode = [
    VEX_Vmaxps_ymm_ymm_ymmm256,
    VEX_Vmaxpd_ymm_ymm_ymmm256,
    EVEX_Vmaxps_zmm_k1z_zmm_zmmm512b32_sae,
    EVEX_Vmaxpd_zmm_k1z_zmm_zmmm512b64_sae,
];
/// AVX2 has no such instruction.
pub const FIX_UP: Opcode = [
    INVALID,
    INVALID,
    EVEX_Vfixupimmps_zmm_k1z_zmm_zmmm512b32_imm8_sae,
    EVEX_Vfixupimmpd_zmm_k1z_zmm_zmmm512b64_imm8_sae,
];
pub const AND: Opcode = [
    VEX_Vandps_ymm_ymm_ymmm256,
    VEX_Vandpd_ymm_ymm_ymmm256,
    EVEX_Vandps_zmm_k1z_zmm_zmmm512b32,
    EVEX_Vandpd_zmm_k1z_zmm_zmmm512b64,
];
pub const OR: Opcode = [
    VEX_Vorps_ymm_ymm_ymmm256,
    VEX_Vorpd_ymm_ymm_ymmm256,
    EVEX_Vorps_zmm_k1z_zmm_zmmm512b32,
    EVEX_Vorpd_zmm_k1z_zmm_zmmm512b64,
];
pub const XOR: Opcode = [
    VEX_Vxorps_ymm_ymm_ymmm256,
    VEX_Vxorpd_ymm_ymm_ymmm256,
    EVEX_Vxorps_zmm_k1z_zmm_zmmm512b32,
    EVEX_Vxorpd_zmm_k1z_zmm_zmmm512b64,
];
pub const SQRT: Opcode = [
    VEX_Vsqrtps_ymm_ymmm256,
    VEX_Vsqrtpd_ymm_ymmm256,
    EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er,
    EVEX_Vsqrtpd_zmm_k1z_zmmm512b64_er,
];
pub const ROUND: Opcode = [
    VEX_Vroundps_ymm_ymmm256_imm8,
    VEX_Vroundpd_ymm_ymmm256_imm8,
    EVEX_Vrndscaleps_zmm_k1z_zmmm512b32_imm8_sae,
    EVEX_Vrndscalepd_zmm_k1z_zmmm512b64_imm8_sae,
];
pub const COMPARE: Opcode = [
    VEX_Vcmpps_ymm_ymm_ymmm256_imm8,
    VEX_Vcmppd_ymm_ymm_ymmm256_imm8,
    EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae,
    EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae,
];
pub const BLEND: Opcode = [
    VEX_Vblendvps_ymm_ymm_ymmm256_ymm,
    VEX_Vblendvpd_ymm_ymm_ymmm256_ymm,
    EVEX_Vblendmps_zmm_k1z_zmm_zmmm512b32,
    EVEX_Vblendmpd_zmm_k1z_zmm_zmmm512b64,
];
/// AVX-512 has no blend by an immediate, and takes [`BLEND`].
pub const BLEND_LANES: Opcode = [
    VEX_Vblendps_ymm_ymm_ymmm256_imm8,
    VEX_Vblendpd_ymm_ymm_ymmm256_imm8,
    BLEND[2],
    BLEND[3],
];
pub const PERMUTE: Opcode = [
    VEX_Vpermps_ymm_ymm_ymmm256,
    VEX_Vpermps_ymm_ymm_ymmm256,
    EVEX_Vpermps_zmm_k1z_zmm_zmmm512b32,
    EVEX_Vpermps_zmm_k1z_zmm_zmmm512b32,
];
pub const INT_ADD: Opcode = [
    VEX_Vpaddd_ymm_ymm_ymmm256,
    VEX_Vpaddq_ymm_ymm_ymmm256,
    EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32,
    EVEX_Vpaddq_zmm_k1z_zmm_zmmm512b64,
];
pub const INT_SUB: Opcode = [
    VEX_Vpsubd_ymm_ymm_ymmm256,
    VEX_Vpsubq_ymm_ymm_ymmm256,
    EVEX_Vpsubd_zmm_k1z_zmm_zmmm512b32,
    EVEX_Vpsubq_zmm_k1z_zmm_zmmm512b64,
];
pub const INT_MUL: Opcode = [
    VEX_Vpmulld_ymm_ymm_ymmm256,
    VEX_Vpmuludq_ymm_ymm_ymmm256,
    EVEX_Vpmulld_zmm_k1z_zmm_zmmm512b32,
    EVEX_Vpmuludq_zmm_k1z_zmm_zmmm512b64,
];
pub const SHIFT_LEFT: Opcode = [
    VEX_Vpslld_ymm_ymm_imm8,
    VEX_Vpsllq_ymm_ymm_imm8,
    EVEX_Vpslld_zmm_k1z_zmmm512b32_imm8,
    EVEX_Vpsllq_zmm_k1z_zmmm512b64_imm8,
];
pub const SHIFT_RIGHT: Opcode = [
    VEX_Vpsrld_ymm_ymm_imm8,
    VEX_Vpsrlq_ymm_ymm_imm8,
    EVEX_Vpsrld_zmm_k1z_zmmm512b32_imm8,
    EVEX_Vpsrlq_zmm_k1z_zmmm512b64_imm8,
];
pub const LOAD: Opcode = [
    VEX_Vmovups_ymm_ymmm256,
    VEX_Vmovupd_ymm_ymmm256,
    EVEX_Vmovups_zmm_k1z_zmmm512,
    EVEX_Vmovupd_zmm_k1z_zmmm512,
];
pub const STORE: Opcode = [
    VEX_Vmovups_ymmm256_ymm,
    VEX_Vmovupd_ymmm256_ymm,
    EVEX_Vmovups_zmmm512_k1z_zmm,
    EVEX_Vmovupd_zmmm512_k1z_zmm,
];
pub const STORE_STREAMING: Opcode = [
    VEX_Vmovntps_m256_ymm,
    VEX_Vmovntpd_m256_ymm,
    EVEX_Vmovntps_m512_zmm,
    EVEX_Vmovntpd_m512_zmm,
];
pub const STORE_MASKED: Opcode = [
    VEX_Vmaskmovps_m256_ymm_ymm,
    VEX_Vmaskmovpd_m256_ymm_ymm,
    EVEX_Vmovups_zmmm512_k1z_zmm,
    EVEX_Vmovupd_zmmm512_k1z_zmm,
];
pub const TEST: Opcode = [
    VEX_Vtestps_ymm_ymmm256,
    VEX_Vtestpd_ymm_ymmm256,
    EVEX_Vptestmd_kr_k1_zmm_zmmm512b32,
    EVEX_Vptestmq_kr_k1_zmm_zmmm512b64,
];
pub const ALIGN: Opcode = [
    VEX_Vpalignr_ymm_ymm_ymmm256_imm8,
    VEX_Vpalignr_ymm_ymm_ymmm256_imm8,
    EVEX_Valignd_zmm_k1z_zmm_zmmm512b32_imm8,
    EVEX_Valignq_zmm_k1z_zmm_zmmm512b64_imm8,
];
pub const SPLAT_MEMORY: Opcode = [
    VEX_Vbroadcastss_ymm_m32,
    VEX_Vbroadcastsd_ymm_m64,
    EVEX_Vbroadcastss_zmm_k1z_xmmm32,
    EVEX_Vbroadcastsd_zmm_k1z_xmmm64,
];
pub const SPLAT_REGISTER: Opcode = [
    VEX_Vbroadcastss_ymm_xmm,
    VEX_Vbroadcastsd_ymm_xmm,
    EVEX_Vbroadcastss_zmm_k1z_xmmm32,
    EVEX_Vbroadcastsd_zmm_k1z_xmmm64,
];
pub const FROM_INTEGER: Opcode = [
    VEX_Vcvtsi2ss_xmm_xmm_rm64,
    VEX_Vcvtsi2sd_xmm_xmm_rm64,
    EVEX_Vcvtsi2ss_xmm_xmm_rm64_er,
    EVEX_Vcvtsi2sd_xmm_xmm_rm64_er,
];
pub const FROM_BITS: Opcode = [
    VEX_Vmovq_xmm_rm64,
    VEX_Vmovq_xmm_rm64,
    EVEX_Vmovq_xmm_rm64,
    EVEX_Vmovq_xmm_rm64,
];
pub const HIGH_HALF: Opcode = [
    VEX_Vextractf128_xmmm128_ymm_imm8,
    VEX_Vextractf128_xmmm128_ymm_imm8,
    EVEX_Vextractf64x4_ymmm256_k1z_zmm_imm8,
    EVEX_Vextractf64x4_ymmm256_k1z_zmm_imm8,
];
pub const WIDEN: Opcode = [
    VEX_Vcvtps2pd_ymm_xmmm128,
    VEX_Vcvtps2pd_ymm_xmmm128,
    EVEX_Vcvtps2pd_zmm_k1z_ymmm256b32_sae,
    EVEX_Vcvtps2pd_zmm_k1z_ymmm256b32_sae,
];

/// An FMA overwrites its first operand. The digits name the two factors and then the addend.
pub struct FmaForms {
    pub form_132: Opcode,
    pub form_213: Opcode,
    pub form_231: Opcode,
}

pub const MUL_ADD: FmaForms = FmaForms {
    form_132: [
        VEX_Vfmadd132ps_ymm_ymm_ymmm256,
        VEX_Vfmadd132pd_ymm_ymm_ymmm256,
        EVEX_Vfmadd132ps_zmm_k1z_zmm_zmmm512b32_er,
        EVEX_Vfmadd132pd_zmm_k1z_zmm_zmmm512b64_er,
    ],
    form_213: [
        VEX_Vfmadd213ps_ymm_ymm_ymmm256,
        VEX_Vfmadd213pd_ymm_ymm_ymmm256,
        EVEX_Vfmadd213ps_zmm_k1z_zmm_zmmm512b32_er,
        EVEX_Vfmadd213pd_zmm_k1z_zmm_zmmm512b64_er,
    ],
    form_231: [
        VEX_Vfmadd231ps_ymm_ymm_ymmm256,
        VEX_Vfmadd231pd_ymm_ymm_ymmm256,
        EVEX_Vfmadd231ps_zmm_k1z_zmm_zmmm512b32_er,
        EVEX_Vfmadd231pd_zmm_k1z_zmm_zmmm512b64_er,
    ],
};
pub const MUL_SUB: FmaForms = FmaForms {
    form_132: [
        VEX_Vfmsub132ps_ymm_ymm_ymmm256,
        VEX_Vfmsub132pd_ymm_ymm_ymmm256,
        EVEX_Vfmsub132ps_zmm_k1z_zmm_zmmm512b32_er,
        EVEX_Vfmsub132pd_zmm_k1z_zmm_zmmm512b64_er,
    ],
    form_213: [
        VEX_Vfmsub213ps_ymm_ymm_ymmm256,
        VEX_Vfmsub213pd_ymm_ymm_ymmm256,
        EVEX_Vfmsub213ps_zmm_k1z_zmm_zmmm512b32_er,
        EVEX_Vfmsub213pd_zmm_k1z_zmm_zmmm512b64_er,
    ],
    form_231: [
        VEX_Vfmsub231ps_ymm_ymm_ymmm256,
        VEX_Vfmsub231pd_ymm_ymm_ymmm256,
        EVEX_Vfmsub231ps_zmm_k1z_zmm_zmmm512b32_er,
        EVEX_Vfmsub231pd_zmm_k1z_zmm_zmmm512b64_er,
    ],
};
pub const NEG_MUL_ADD: FmaForms = FmaForms {
    form_132: [
        VEX_Vfnmadd132ps_ymm_ymm_ymmm256,
        VEX_Vfnmadd132pd_ymm_ymm_ymmm256,
        EVEX_Vfnmadd132ps_zmm_k1z_zmm_zmmm512b32_er,
        EVEX_Vfnmadd132pd_zmm_k1z_zmm_zmmm512b64_er,
    ],
    form_213: [
        VEX_Vfnmadd213ps_ymm_ymm_ymmm256,
        VEX_Vfnmadd213pd_ymm_ymm_ymmm256,
        EVEX_Vfnmadd213ps_zmm_k1z_zmm_zmmm512b32_er,
        EVEX_Vfnmadd213pd_zmm_k1z_zmm_zmmm512b64_er,
    ],
    form_231: [
        VEX_Vfnmadd231ps_ymm_ymm_ymmm256,
        VEX_Vfnmadd231pd_ymm_ymm_ymmm256,
        EVEX_Vfnmadd231ps_zmm_k1z_zmm_zmmm512b32_er,
        EVEX_Vfnmadd231pd_zmm_k1z_zmm_zmmm512b64_er,
    ],
};

// The tables below have `INVALID` where a target or a precision has no use for the instruction.

/// Of f64 to f32.
pub const NARROW: Opcode = [
    INVALID,
    VEX_Vcvtpd2ps_xmm_ymmm256,
    INVALID,
    EVEX_Vcvtpd2ps_ymm_k1z_zmmm512b64_er,
];
/// To as many f32 as there are lanes.
pub const FROM_F16: Opcode = [
    VEX_Vcvtph2ps_ymm_xmmm128,
    VEX_Vcvtph2ps_xmm_xmmm64,
    EVEX_Vcvtph2ps_zmm_k1z_ymmm256_sae,
    EVEX_Vcvtph2ps_ymm_k1z_xmmm128,
];
/// From as many f32 as there are lanes.
pub const TO_F16: Opcode = [
    VEX_Vcvtps2ph_xmmm128_ymm_imm8,
    VEX_Vcvtps2ph_xmmm64_xmm_imm8,
    EVEX_Vcvtps2ph_ymmm256_k1z_zmm_imm8_sae,
    EVEX_Vcvtps2ph_xmmm128_k1z_ymm_imm8,
];
/// Fills each lane with an element and zeros. For elements of 1, 2 and 4 bytes.
pub const EXTEND: [Opcode; 3] = [
    [
        VEX_Vpmovzxbd_ymm_xmmm64,
        VEX_Vpmovzxbq_ymm_xmmm32,
        EVEX_Vpmovzxbd_zmm_k1z_xmmm128,
        EVEX_Vpmovzxbq_zmm_k1z_xmmm64,
    ],
    [
        VEX_Vpmovzxwd_ymm_xmmm128,
        VEX_Vpmovzxwq_ymm_xmmm64,
        EVEX_Vpmovzxwd_zmm_k1z_ymmm256,
        EVEX_Vpmovzxwq_zmm_k1z_xmmm128,
    ],
    [
        INVALID,
        VEX_Vpmovzxdq_ymm_xmmm128,
        INVALID,
        EVEX_Vpmovzxdq_zmm_k1z_ymmm256,
    ],
];
/// The inverse of [`EXTEND`].
pub const TRUNCATE: [Opcode; 3] = [
    [
        INVALID,
        INVALID,
        EVEX_Vpmovdb_xmmm128_k1z_zmm,
        EVEX_Vpmovqb_xmmm64_k1z_zmm,
    ],
    [
        INVALID,
        INVALID,
        EVEX_Vpmovdw_ymmm256_k1z_zmm,
        EVEX_Vpmovqw_xmmm128_k1z_zmm,
    ],
    [INVALID, INVALID, INVALID, EVEX_Vpmovqd_ymmm256_k1z_zmm],
];
pub const TO_BITS: Opcode = [
    VEX_Vmovq_rm64_xmm,
    VEX_Vmovq_rm64_xmm,
    EVEX_Vmovq_rm64_xmm,
    EVEX_Vmovq_rm64_xmm,
];
/// A permute of two vectors, which overwrites the first.
pub const PERMUTE_OVER_TABLE: Opcode = [
    INVALID,
    INVALID,
    EVEX_Vpermt2ps_zmm_k1z_zmm_zmmm512b32,
    EVEX_Vpermt2pd_zmm_k1z_zmm_zmmm512b64,
];
/// The same, which overwrites its order.
pub const PERMUTE_OVER_ORDER: Opcode = [
    INVALID,
    INVALID,
    EVEX_Vpermi2ps_zmm_k1z_zmm_zmmm512b32,
    EVEX_Vpermi2pd_zmm_k1z_zmm_zmmm512b64,
];
/// With indices as wide as the lanes.
pub const GATHER: Opcode = [
    VEX_Vgatherdps_ymm_vm32y_ymm,
    VEX_Vgatherqpd_ymm_vm64y_ymm,
    EVEX_Vgatherdps_zmm_k1_vm32z,
    EVEX_Vgatherqpd_zmm_k1_vm64z,
];
/// With half as many indices of 32 bits.
pub const GATHER_PAIRS: Opcode = [
    VEX_Vgatherdpd_ymm_vm32x_ymm,
    INVALID,
    EVEX_Vgatherdpd_zmm_k1_vm32y,
    INVALID,
];
/// In each group of 128 bits, the low half comes from the first operand and the high half from the second.
pub const SHUFFLE: Opcode = [
    VEX_Vshufps_ymm_ymm_ymmm256_imm8,
    VEX_Vshufpd_ymm_ymm_ymmm256_imm8,
    EVEX_Vshufps_zmm_k1z_zmm_zmmm512b32_imm8,
    EVEX_Vshufpd_zmm_k1z_zmm_zmmm512b64_imm8,
];
/// Replaces one group of 128 bits.
pub const INSERT_GROUP: Opcode = [
    VEX_Vinsertf128_ymm_ymm_xmmm128_imm8,
    VEX_Vinsertf128_ymm_ymm_xmmm128_imm8,
    EVEX_Vinsertf32x4_zmm_k1z_zmm_xmmm128_imm8,
    EVEX_Vinsertf32x4_zmm_k1z_zmm_xmmm128_imm8,
];

// These fill a group with pieces of so many bits. They are for AVX2 and for AVX-512, in either precision.
pub const LOAD_32: [Code; 2] = [VEX_Vmovss_xmm_m32, EVEX_Vmovss_xmm_k1z_m32];
pub const INSERT_32: [Code; 2] = [
    VEX_Vinsertps_xmm_xmm_xmmm32_imm8,
    EVEX_Vinsertps_xmm_xmm_xmmm32_imm8,
];
pub const LOAD_64: [Code; 2] = [VEX_Vmovsd_xmm_m64, EVEX_Vmovsd_xmm_k1z_m64];
pub const INSERT_HIGH_64: [Code; 2] = [VEX_Vmovhps_xmm_xmm_m64, EVEX_Vmovhps_xmm_xmm_m64];
pub const LOAD_128: [Code; 2] = [VEX_Vmovups_xmm_xmmm128, EVEX_Vmovups_xmm_k1z_xmmm128];
