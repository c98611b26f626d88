//! Micro-kernels as x86-64 machine code, so that what they measure does not depend on how this crate was built.

use iced_x86::{
    BlockEncoder, BlockEncoderOptions, Code, IcedError, Instruction, InstructionBlock,
    MemoryOperand, Register,
};
use memmap2::{Mmap, MmapMut};
use stencilc_compiler::machine::{Isa, LINE_BYTES};

use super::loops::{LoopStore, PROBE_INSTRUCTIONS, Probe, STEP_BYTES, StreamLoop, vector_bytes};
use crate::host;

// The arguments of every kernel.
const DATA: Register = Register::RDI;
const LENGTH: Register = Register::RSI;
const REPEATS: Register = Register::RDX;
const CONSTANTS: Register = Register::RCX;

const CURSOR: Register = Register::RAX;
/// Vector registers below this hold results. Enough of them hide any instruction's latency.
const SCRATCH: u32 = 12;
/// Holds a number just above 1, so that no chain of results reaches a denormal or a trivial quotient.
const NEAR_ONE: u32 = 15;
/// Holds the mask of a store where there are no mask registers.
const MASK: u32 = 14;
/// Holds the indices of a gather.
const INDICES: u32 = 13;
const REGISTERS: u32 = 16;

/// Executable pages, with the bytes past the cursor that their code touches.
pub struct Jit {
    pages: Mmap,
    reach: usize,
}

/// A vector in each precision.
#[repr(C, align(64))]
struct Constants([f64; 8], [f32; 16]);

impl Jit {
    pub fn probe(probe: Probe, bits: u32) -> Option<Jit> {
        Jit::load(
            probe_code(probe, bits, host::isa()),
            bits,
            (PROBE_INSTRUCTIONS + 1) * LINE_BYTES,
        )
    }

    pub fn stream(stream: &StreamLoop, bits: u32) -> Option<Jit> {
        Jit::load(stream_code(stream, bits, host::isa()), bits, stream.reach())
    }

    fn load(code: Result<Vec<u8>, IcedError>, bits: u32, reach: usize) -> Option<Jit> {
        let code = code.ok().filter(|_| bits <= host::isa().widest_bits())?;
        let mut pages = MmapMut::map_anon(code.len()).ok()?;
        pages.copy_from_slice(&code);
        Some(Jit {
            pages: pages.make_exec().ok()?,
            reach,
        })
    }

    pub fn run(&self, data: &mut [u8], length: usize, repeats: usize) {
        static NEAR_ONES: Constants = Constants([1.000_000_123_456_789; 8], [1.000_000_1; 16]);
        assert!(
            data.as_ptr().addr().is_multiple_of(LINE_BYTES) && self.reach + length <= data.len()
        );
        assert!(length > 0 && length.is_multiple_of(STEP_BYTES) && repeats > 0);
        // SAFETY: the pages hold a function of this signature, in instructions that `load` checked the CPU has. It
        // touches only the constants and the first `reach + length` bytes of `data`, and keeps callee-saved registers.
        unsafe {
            let kernel: extern "sysv64" fn(*mut u8, usize, usize, &Constants) =
                std::mem::transmute(self.pages.as_ptr());
            kernel(data.as_mut_ptr(), length, repeats, &NEAR_ONES);
        }
    }
}

/// One operation at the widths scalar, 128, 256 and 512. The first two are SSE, which has no separate destination.
type Codes = [Code; 4];

#[rustfmt::skip]
mod codes {
    use super::Codes;
    use iced_x86::Code::*;

    pub const LOAD: Codes = [Movsd_xmm_xmmm64, Movupd_xmm_xmmm128, VEX_Vmovupd_ymm_ymmm256, EVEX_Vmovupd_zmm_k1z_zmmm512];
    pub const STORE: Codes = [Movsd_xmmm64_xmm, Movupd_xmmm128_xmm, VEX_Vmovupd_ymmm256_ymm, EVEX_Vmovupd_zmmm512_k1z_zmm];
    pub const MASKED_STORE: Codes = [INVALID, INVALID, EVEX_Vmovupd_ymmm256_k1z_ymm, STORE[3]];
    pub const STREAM: Codes = [INVALID, Movntpd_m128_xmm, VEX_Vmovntpd_m256_ymm, EVEX_Vmovntpd_m512_zmm];
    pub const ADD: Codes = [Addsd_xmm_xmmm64, Addpd_xmm_xmmm128, VEX_Vaddpd_ymm_ymm_ymmm256, EVEX_Vaddpd_zmm_k1z_zmm_zmmm512b64_er];
    pub const MULTIPLY: Codes = [Mulsd_xmm_xmmm64, Mulpd_xmm_xmmm128, VEX_Vmulpd_ymm_ymm_ymmm256, EVEX_Vmulpd_zmm_k1z_zmm_zmmm512b64_er];
    pub const FMA: Codes = [Mulsd_xmm_xmmm64, Mulpd_xmm_xmmm128, VEX_Vfmadd231pd_ymm_ymm_ymmm256, EVEX_Vfmadd231pd_zmm_k1z_zmm_zmmm512b64_er];
    pub const LOGIC: Codes = [Andpd_xmm_xmmm128, Andpd_xmm_xmmm128, VEX_Vandpd_ymm_ymm_ymmm256, EVEX_Vandpd_zmm_k1z_zmm_zmmm512b64];
    pub const SHUFFLE: Codes = [Shufpd_xmm_xmmm128_imm8, Shufpd_xmm_xmmm128_imm8, VEX_Vshufpd_ymm_ymm_ymmm256_imm8, EVEX_Valignq_zmm_k1z_zmm_zmmm512b64_imm8];
    pub const CROSS_LANES: Codes = [SHUFFLE[0], SHUFFLE[1], VEX_Vperm2f128_ymm_ymm_ymmm256_imm8, SHUFFLE[3]];
    pub const DIVIDE_F32: Codes = [Divss_xmm_xmmm32, Divps_xmm_xmmm128, VEX_Vdivps_ymm_ymm_ymmm256, EVEX_Vdivps_zmm_k1z_zmm_zmmm512b32_er];
    pub const DIVIDE_F64: Codes = [Divsd_xmm_xmmm64, Divpd_xmm_xmmm128, VEX_Vdivpd_ymm_ymm_ymmm256, EVEX_Vdivpd_zmm_k1z_zmm_zmmm512b64_er];
    pub const SQRT_F32: Codes = [Sqrtss_xmm_xmmm32, Sqrtps_xmm_xmmm128, VEX_Vsqrtps_ymm_ymmm256, EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er];
    pub const SQRT_F64: Codes = [Sqrtsd_xmm_xmmm64, Sqrtpd_xmm_xmmm128, VEX_Vsqrtpd_ymm_ymmm256, EVEX_Vsqrtpd_zmm_k1z_zmmm512b64_er];
}

type Emitted = Result<(), IcedError>;

struct Assembler {
    instructions: Vec<Instruction>,
    bits: u32,
    /// The multiply that a stencil would use.
    multiply: Codes,
}

impl Assembler {
    /// Starts a function with a constant in every vector register.
    fn new(bits: u32, isa: Isa, single_precision: bool) -> Result<Assembler, IcedError> {
        let multiply = if isa.has_fma() {
            codes::FMA
        } else {
            codes::MULTIPLY
        };
        let mut code = Assembler {
            instructions: Vec::new(),
            bits,
            multiply,
        };
        let constant = at(CONSTANTS, if single_precision { LINE_BYTES } else { 0 });
        for register in 0..REGISTERS {
            code.load(register, constant)?;
        }
        Ok(code)
    }

    fn pick(&self, codes: Codes) -> Code {
        codes[(self.bits as usize / 128).min(3)]
    }

    fn vector(&self, number: u32) -> Register {
        number
            + match self.bits {
                512 => Register::ZMM0,
                256 => Register::YMM0,
                _ => Register::XMM0,
            }
    }

    /// Each instruction's address is its position from 1, until the encoder lays them out.
    fn next_address(&self) -> u64 {
        self.instructions.len() as u64 + 1
    }

    fn push(&mut self, instruction: Result<Instruction, IcedError>) -> Emitted {
        let mut instruction = instruction?;
        instruction.set_ip(self.next_address());
        self.instructions.push(instruction);
        Ok(())
    }

    fn load(&mut self, to: u32, from: MemoryOperand) -> Emitted {
        self.push(Instruction::with2(
            self.pick(codes::LOAD),
            self.vector(to),
            from,
        ))
    }

    fn store(&mut self, codes: Codes, to: MemoryOperand, from: u32) -> Emitted {
        self.push(Instruction::with2(self.pick(codes), to, self.vector(from)))
    }

    /// Prepares the mask of [`Assembler::masked_store`], with every lane on.
    fn set_mask(&mut self, isa: Isa) -> Emitted {
        let mask = self.vector(MASK);
        match (self.bits, isa) {
            (..=128, _) => Ok(()),
            (_, Isa::Avx512) => {
                let mask = Register::K1;
                self.push(Instruction::with3(
                    Code::VEX_Kxnorw_kr_kr_kr,
                    mask,
                    mask,
                    mask,
                ))
            }
            // The number in the register equals itself.
            _ => self.push(Instruction::with4(
                Code::VEX_Vcmppd_ymm_ymm_ymmm256_imm8,
                mask,
                mask,
                mask,
                0,
            )),
        }
    }

    fn masked_store(&mut self, to: MemoryOperand, isa: Isa) -> Emitted {
        let from = self.vector(NEAR_ONE);
        match (self.bits, isa) {
            (..=128, _) => self.store(codes::STORE, to, NEAR_ONE),
            (_, Isa::Avx512) => {
                let mut store = Instruction::with2(self.pick(codes::MASKED_STORE), to, from)?;
                store.set_op_mask(Register::K1);
                self.push(Ok(store))
            }
            _ => self.push(Instruction::with3(
                Code::VEX_Vmaskmovpd_m256_ymm_ymm,
                to,
                self.vector(MASK),
                from,
            )),
        }
    }

    fn clear(&mut self, number: u32) -> Emitted {
        let low = Register::XMM0 + number;
        self.push(Instruction::with3(
            Code::VEX_Vxorps_xmm_xmm_xmmm128,
            low,
            low,
            low,
        ))
    }

    /// Loads the first element into every lane, as a kernel would. The register [`INDICES`] holds zeros.
    fn gather(&mut self, to: u32) -> Emitted {
        let elements = MemoryOperand::with_base_index_scale(DATA, self.vector(INDICES), 8);
        self.clear(to)?;
        if self.bits == 512 {
            let (mask, any) = (Register::K1, Register::K0);
            self.push(Instruction::with3(
                Code::VEX_Kxnorw_kr_kr_kr,
                mask,
                any,
                any,
            ))?;
            let code = Code::EVEX_Vgatherqpd_zmm_k1_vm64z;
            let mut gather = Instruction::with2(code, self.vector(to), elements)?;
            gather.set_op_mask(mask);
            return self.push(Ok(gather));
        }
        let mask = self.vector(MASK);
        self.push(Instruction::with3(
            Code::VEX_Vpcmpeqd_ymm_ymm_ymmm256,
            mask,
            mask,
            mask,
        ))?;
        let code = Code::VEX_Vgatherqpd_ymm_vm64y_ymm;
        self.push(Instruction::with3(code, self.vector(to), elements, mask))
    }

    /// `to = left op NEAR_ONE`. In SSE, `to` stands for `left`.
    fn binary(&mut self, codes: Codes, to: u32, left: u32) -> Emitted {
        let code = self.pick(codes);
        let [to, left, right] = [to, left, NEAR_ONE].map(|number| self.vector(number));
        self.push(if self.bits > 128 {
            Instruction::with3(code, to, left, right)
        } else {
            Instruction::with2(code, to, right)
        })
    }

    fn unary(&mut self, codes: Codes, to: u32) -> Emitted {
        self.push(Instruction::with2(
            self.pick(codes),
            self.vector(to),
            self.vector(NEAR_ONE),
        ))
    }

    fn shuffle(&mut self, codes: Codes, to: u32) -> Emitted {
        let code = self.pick(codes);
        let [to, from] = [to, NEAR_ONE].map(|number| self.vector(number));
        self.push(if self.bits > 128 {
            Instruction::with4(code, to, from, from, 1)
        } else {
            Instruction::with3(code, to, from, 1)
        })
    }

    /// Adds a vector in memory to `sum`, by an FMA if `weighted`.
    fn accumulate(&mut self, sum: u32, from: MemoryOperand, weighted: bool) -> Emitted {
        if self.bits <= 128 {
            self.load(SCRATCH, from)?;
            return self.push(Instruction::with2(
                self.pick(codes::ADD),
                self.vector(sum),
                self.vector(SCRATCH),
            ));
        }
        let (codes, left) = if weighted {
            (codes::FMA, NEAR_ONE)
        } else {
            (codes::ADD, sum)
        };
        self.push(Instruction::with3(
            self.pick(codes),
            self.vector(sum),
            self.vector(left),
            from,
        ))
    }

    /// Goes back to `top` until the repeats are done, and returns.
    fn finish(mut self, top: u64) -> Result<Vec<u8>, IcedError> {
        self.push(Instruction::with2(Code::Sub_rm64_imm8, REPEATS, 1))?;
        self.push(Instruction::with_branch(Code::Jne_rel32_64, top))?;
        self.push(Ok(Instruction::with(Code::Sfence)))?;
        if self.bits > 128 {
            self.push(Ok(Instruction::with(Code::VEX_Vzeroupper)))?;
        }
        self.push(Ok(Instruction::with(Code::Retnq)))?;
        Ok(BlockEncoder::encode(
            64,
            InstructionBlock::new(&self.instructions, 0),
            BlockEncoderOptions::NONE,
        )?
        .code_buffer)
    }
}

fn at(base: Register, offset: usize) -> MemoryOperand {
    MemoryOperand::with_base_displ(base, offset as i64)
}

fn probe_code(probe: Probe, bits: u32, isa: Isa) -> Result<Vec<u8>, IcedError> {
    let mut code = Assembler::new(
        bits,
        isa,
        matches!(probe, Probe::DivideF32 | Probe::SqrtF32),
    )?;
    if probe == Probe::MaskedStore {
        code.set_mask(isa)?;
    }
    if probe == Probe::Gather {
        code.clear(INDICES)?;
    }
    let vector_bytes = vector_bytes(bits);
    let top = code.next_address();
    for index in 0..probe.instructions() {
        let to = index as u32 % SCRATCH;
        match probe {
            // Some cores fold a chain of immediate adds, but none folds this.
            Probe::Clock => code.push(Instruction::with2(Code::Add_r64_rm64, CURSOR, REPEATS)),
            Probe::Issue => code.push(Instruction::with1(Code::Nop_rm32, at(DATA, 1))),
            Probe::Load => code.load(to, at(DATA, index * vector_bytes)),
            Probe::SplitLoad => code.load(to, at(DATA, (index + 1) * LINE_BYTES - 8)),
            Probe::Store => code.store(codes::STORE, at(DATA, index * vector_bytes), NEAR_ONE),
            Probe::MaskedStore => code.masked_store(at(DATA, index * vector_bytes), isa),
            Probe::Gather => code.gather(to),
            Probe::DivideLatency => code.binary(codes::DIVIDE_F64, 0, 0),
            Probe::Add => code.binary(codes::ADD, to, NEAR_ONE),
            Probe::Multiply => code.binary(code.multiply, to, NEAR_ONE),
            // With a separate destination the adds need no registers of their own, which leaves all to the FMAs.
            Probe::Mixed if bits > 128 && index % 2 == 0 => {
                code.binary(codes::ADD, SCRATCH, NEAR_ONE)
            }
            Probe::Mixed if bits > 128 => {
                code.binary(code.multiply, index as u32 / 2 % SCRATCH, NEAR_ONE)
            }
            Probe::Mixed => code.binary([codes::ADD, codes::MULTIPLY][index % 2], to, NEAR_ONE),
            Probe::Shuffle => code.shuffle([codes::SHUFFLE, codes::CROSS_LANES][index % 2], to),
            Probe::Logic => code.binary(codes::LOGIC, to, to),
            Probe::DivideF32 => code.binary(codes::DIVIDE_F32, to, to),
            Probe::DivideF64 => code.binary(codes::DIVIDE_F64, to, to),
            Probe::SqrtF32 => code.unary(codes::SQRT_F32, to),
            Probe::SqrtF64 => code.unary(codes::SQRT_F64, to),
            Probe::ReorderBuffer if index == 0 => code.load(0, at(CONSTANTS, 0)),
            Probe::AddLatency | Probe::ReorderBuffer => code.binary(codes::ADD, 0, 0),
        }?;
    }
    code.finish(top)
}

fn stream_code(stream: &StreamLoop, bits: u32, isa: Isa) -> Result<Vec<u8>, IcedError> {
    let mut code = Assembler::new(bits, isa, false)?;
    // From here on, LENGTH is the address at which the cursor stops.
    code.push(Instruction::with2(Code::Add_r64_rm64, LENGTH, DATA))?;
    let top = code.next_address();
    code.push(Instruction::with2(Code::Mov_r64_rm64, CURSOR, DATA))?;
    let step = code.next_address();
    for (vector, within) in (0..STEP_BYTES).step_by(vector_bytes(bits)).enumerate() {
        let sum = vector as u32 % SCRATCH;
        for (index, &offset) in stream.loads.iter().enumerate() {
            let address = at(CURSOR, offset + within);
            if index > 0 && stream.sums {
                code.accumulate(sum, address, StreamLoop::is_weighted(index, bits, isa))?;
            } else {
                code.load(sum, address)?;
            }
        }
        for index in 0..stream.multiplies as u32 {
            code.binary(codes::MULTIPLY, SCRATCH + index % (NEAR_ONE - SCRATCH), sum)?;
        }
        match stream.store {
            LoopStore::None => Ok(()),
            LoopStore::Cached(offset) => code.store(codes::STORE, at(CURSOR, offset + within), sum),
            LoopStore::Streamed(offset) => {
                code.store(codes::STREAM, at(CURSOR, offset + within), sum)
            }
        }?;
    }
    code.push(Instruction::with2(
        Code::Add_rm64_imm32,
        CURSOR,
        STEP_BYTES as i32,
    ))?;
    code.push(Instruction::with2(Code::Cmp_r64_rm64, CURSOR, LENGTH))?;
    code.push(Instruction::with_branch(Code::Jb_rel32_64, step))?;
    code.finish(top)
}

#[cfg(test)]
mod tests {
    use iced_x86::{CpuidFeature, Decoder, DecoderOptions, Mnemonic};

    use super::*;

    const ISAS: [Isa; 4] = [Isa::Sse, Isa::Avx, Isa::Avx2, Isa::Avx512];

    /// The innermost loop without its counting. Checks that the whole function keeps to `isa`.
    fn decoded_loop(code: &[u8], isa: Isa) -> Vec<Instruction> {
        let all: Vec<Instruction> = Decoder::new(64, code, DecoderOptions::NONE)
            .into_iter()
            .collect();
        assert_eq!(all.last().unwrap().mnemonic(), Mnemonic::Ret);
        for feature in all.iter().flat_map(Instruction::cpuid_features) {
            match feature {
                CpuidFeature::AVX => assert_ne!(isa, Isa::Sse),
                CpuidFeature::AVX2 | CpuidFeature::FMA => assert!(isa.has_fma()),
                CpuidFeature::AVX512F | CpuidFeature::AVX512DQ | CpuidFeature::AVX512VL => {
                    assert_eq!(isa, Isa::Avx512)
                }
                other => assert!(!format!("{other:?}").starts_with("AVX")),
            }
        }
        let branch = all
            .iter()
            .find(|instruction| instruction.is_jcc_short_or_near())
            .unwrap();
        let in_loop = all
            .iter()
            .filter(|i| (branch.near_branch_target()..branch.ip()).contains(&i.ip()));
        in_loop
            .filter(|instruction| !instruction.op0_register().is_gpr())
            .copied()
            .collect()
    }

    #[test]
    fn every_probe_decodes_at_its_width() {
        for (isa, bits) in ISAS
            .into_iter()
            .flat_map(|isa| isa.widths().map(move |bits| (isa, bits)))
        {
            for probe in Probe::VECTOR {
                let body = decoded_loop(&probe_code(probe, bits, isa).unwrap(), isa);
                assert_eq!(body.len(), PROBE_INSTRUCTIONS, "{probe:?} at {bits} bits");
                for instruction in body {
                    let is_store = matches!(probe, Probe::Store | Probe::MaskedStore);
                    let register = instruction.op_register(u32::from(is_store));
                    let is_masked = instruction.op_mask() != Register::None
                        || instruction.mnemonic() == Mnemonic::Vmaskmovpd;
                    assert_eq!(is_masked, probe == Probe::MaskedStore && bits > 128);
                    assert_eq!(register.size(), vector_bytes(bits).max(16));
                    if bits > 0 && matches!(probe, Probe::Load | Probe::SplitLoad) {
                        let end = instruction.memory_displacement64() as usize % LINE_BYTES
                            + register.size();
                        assert_eq!(end > LINE_BYTES, probe == Probe::SplitLoad);
                    }
                }
            }
        }
    }

    #[test]
    fn the_probe_of_gathers_has_one_for_each_instruction_that_is_counted() {
        for (isa, bits) in [(Isa::Avx2, 256), (Isa::Avx512, 256), (Isa::Avx512, 512)] {
            let mut body = decoded_loop(&probe_code(Probe::Gather, bits, isa).unwrap(), isa);
            body.retain(|instruction| instruction.mnemonic() == Mnemonic::Vgatherqpd);
            assert_eq!(body.len(), Probe::Gather.instructions());
            assert_eq!(body[0].op0_register().size(), vector_bytes(bits));
        }
    }

    #[test]
    fn a_stream_has_the_instructions_that_are_counted_for_it() {
        let stream = StreamLoop {
            loads: vec![64, 56, 72, 640],
            sums: true,
            multiplies: 3,
            store: LoopStore::Streamed(4096),
        };
        for isa in ISAS {
            let body = decoded_loop(&stream_code(&stream, isa.widest_bits(), isa).unwrap(), isa);
            let named = |part: &str| {
                body.iter()
                    .filter(|i| format!("{:?}", i.mnemonic()).to_lowercase().contains(part))
                    .count() as f64
            };
            let counted = stream
                .instructions(isa.widest_bits(), isa)
                .scaled((STEP_BYTES / LINE_BYTES) as f64);
            assert_eq!(
                body.iter().filter(|i| i.memory_base() == CURSOR).count() as f64,
                counted.loads + counted.stores
            );
            assert_eq!(named("movnt"), counted.stores);
            assert_eq!(
                (named("addpd"), named("mul") + named("fmadd")),
                (counted.adds, counted.multiplies)
            );
        }
    }
}
