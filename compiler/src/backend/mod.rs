//! Machine code for a compiled program, into any Cranelift module.

pub mod abi;
pub mod avx;
mod nest;
mod portable;

use std::fmt::Write;

use cranelift_codegen::ir::{FuncRef, Function, InstBuilder, Signature, UserFuncName};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_module::{FuncId, Module, ModuleError};
use rustc_hash::FxHashMap;

use crate::layout::Layout;
use crate::plan::Plan;
use crate::region::X;
use crate::schedule::{Kernel, Schedule};
use crate::target::Emitter;
use crate::vector::{RowCode, RowShape, buffers, lower, verify};
use crate::verifier::verify_after;

/// A kernel in a module. [`abi`] says how to call it.
#[derive(Clone, Copy, Debug)]
pub struct Defined {
    pub function: FuncId,
    pub scratch_bytes: usize,
}

/// The text of what [`define_kernels`] made.
#[derive(Default)]
pub struct Listings {
    pub clif: String,
    pub asm: String,
}

/// The functions of one module by what they do, so that equal kernels share them.
#[derive(Default)]
pub struct Library {
    /// By their loops, each with the bytes of its scratch memory.
    rows: FxHashMap<Vec<RowCode>, (FuncId, usize)>,
    /// By their row functions.
    nests: FxHashMap<Vec<FuncId>, FuncId>,
}

/// The row functions of a kernel: one for its register block, and more for the planes and rows left over.
pub fn row_shapes(shape: RowShape) -> Vec<RowShape> {
    let rows = |planes| {
        nest::strides_for(shape.unroll[1])
            .into_iter()
            .map(move |rows| [planes, rows, shape.unroll[X]])
    };
    nest::strides_for(shape.unroll[0])
        .into_iter()
        .flat_map(rows)
        .map(|unroll| RowShape { unroll, ..shape })
        .collect()
}

/// Defines every kernel of a segment, in order.
pub fn define_kernels(
    schedule: &Schedule,
    plan: &Plan,
    layouts: &[Layout],
    module: &mut dyn Module,
    library: &mut Library,
    listings: Option<&mut Listings>,
) -> Result<Vec<Defined>, Box<ModuleError>> {
    let mut definer = Definer {
        schedule,
        plan,
        layouts,
        context: module.make_context(),
        builder_context: FunctionBuilderContext::new(),
        module,
        library,
        listings,
    };
    schedule
        .kernels
        .iter()
        .map(|kernel| definer.kernel(kernel))
        .collect()
}

struct Definer<'a> {
    schedule: &'a Schedule,
    plan: &'a Plan,
    layouts: &'a [Layout],
    module: &'a mut dyn Module,
    library: &'a mut Library,
    context: cranelift_codegen::Context,
    builder_context: FunctionBuilderContext,
    listings: Option<&'a mut Listings>,
}

/// Each function may get a mapping of its own, further away than a relative call reaches.
fn import(module: &mut dyn Module, callee: FuncId, caller: &mut Function) -> FuncRef {
    let imported = module.declare_func_in_func(callee, caller);
    caller.dfg.ext_funcs[imported].colocated = false;
    imported
}

impl Definer<'_> {
    fn kernel(&mut self, kernel: &Kernel) -> Result<Defined, Box<ModuleError>> {
        let shape = self
            .plan
            .shape_of(kernel, self.schedule, self.layouts[0].precision);
        let mut scratch_bytes = 0;
        let mut row_functions = Vec::new();
        for shape in row_shapes(shape) {
            let title = format!(
                "{}: rows in blocks of {}x{}",
                kernel.label, shape.unroll[0], shape.unroll[1]
            );
            let (function, bytes) = self.rows(&title, kernel, shape)?;
            scratch_bytes = scratch_bytes.max(bytes);
            row_functions.push(([shape.unroll[0], shape.unroll[1]], function));
        }
        let called: Vec<_> = row_functions
            .iter()
            .map(|&(_, function)| function)
            .collect();
        if let Some(&function) = self.library.nests.get(&called) {
            return Ok(Defined {
                function,
                scratch_bytes,
            });
        }
        let signature = abi::signature(1, self.module.isa());
        let function = self.through_cranelift(
            &format!("{}: loop nest", kernel.label),
            signature,
            |builder, module| {
                let callees: Vec<_> = row_functions
                    .iter()
                    .map(|&(block, id)| (block, import(module, id, builder.func)))
                    .collect();
                let callee = |planes, rows| {
                    callees
                        .iter()
                        .find(|(block, _)| *block == [planes, rows])
                        .expect("each block has its function")
                        .1
                };
                nest::build_nest(builder, shape, callee);
            },
        )?;
        self.library.nests.insert(called, function);
        Ok(Defined {
            function,
            scratch_bytes,
        })
    }

    /// A row function, and the bytes of scratch memory that it needs.
    fn rows(
        &mut self,
        title: &str,
        kernel: &Kernel,
        shape: RowShape,
    ) -> Result<(FuncId, usize), Box<ModuleError>> {
        let (is_native, mut shapes) =
            (shape.target.features().emitter == Emitter::Avx, vec![shape]);
        let scalar = RowShape {
            lanes: 1,
            unroll: [shape.unroll[0], shape.unroll[1], 1],
            ..shape
        };
        shapes.extend((!is_native && scalar != shape).then_some(scalar));
        let loops: Vec<_> = shapes
            .into_iter()
            .map(|shape| self.lower(kernel, shape))
            .collect();
        if let Some(&known) = self.library.rows.get(&loops) {
            return Ok(known);
        }
        let made = if is_native {
            self.native_rows(title, &loops[0])?
        } else {
            self.portable_rows(title, &loops)?
        };
        self.library.rows.insert(loops, made);
        Ok(made)
    }

    fn lower(&self, kernel: &Kernel, shape: RowShape) -> RowCode {
        let code = lower(
            &kernel.body,
            self.schedule,
            self.layouts,
            shape,
            &self.plan.lowering_costs,
        );
        verify_after("lowering", || {
            let held = buffers(&kernel.body)
                .into_iter()
                .map(|slot| &self.schedule.buffers[slot]);
            let held: Vec<_> = held
                .map(|own| {
                    own.ring_buffer
                        .is_none()
                        .then(|| (&self.layouts[own.ghosts], own.axes))
                })
                .collect();
            // A rank with no part of a buffer never runs the kernel, and its strides of 0 make addresses meet.
            if held
                .iter()
                .flatten()
                .any(|&(layout, axes)| layout.shape(axes).1 == 0)
            {
                return Ok(());
            }
            verify(&code, &kernel.region, &held).map_err(|violation| format!("{violation}\n{code}"))
        });
        code
    }

    fn native_rows(
        &mut self,
        title: &str,
        code: &RowCode,
    ) -> Result<(FuncId, usize), Box<ModuleError>> {
        let (machine_code, scratch_bytes) = avx::emit(code);
        let function = self
            .module
            .declare_anonymous_function(&abi::signature(4, self.module.isa()))?;
        self.module.define_function_bytes(
            function,
            abi::VECTOR_BYTES as u64,
            &machine_code.bytes,
            &[],
        )?;
        if let Some(listings) = &mut self.listings {
            let _ = writeln!(
                listings.asm,
                "; {title}\n{}",
                machine_code.listing(0..machine_code.text_length)
            );
        }
        Ok((function, scratch_bytes))
    }

    fn portable_rows(
        &mut self,
        title: &str,
        loops: &[RowCode],
    ) -> Result<(FuncId, usize), Box<ModuleError>> {
        let function = self.through_cranelift(
            title,
            abi::signature(4, self.module.isa()),
            |builder, module| {
                let help = builder.import_signature(abi::signature(4, module.isa()));
                portable::build_rows(builder, loops, help)
            },
        )?;
        Ok((function, portable::scratch_bytes(&loops[0])))
    }

    fn through_cranelift(
        &mut self,
        title: &str,
        signature: Signature,
        body: impl FnOnce(&mut FunctionBuilder, &mut dyn Module),
    ) -> Result<FuncId, Box<ModuleError>> {
        let function = self.module.declare_anonymous_function(&signature)?;
        self.context.clear();
        self.context.func =
            Function::with_name_signature(UserFuncName::user(0, function.as_u32()), signature);
        let mut builder = FunctionBuilder::new(&mut self.context.func, &mut self.builder_context);
        let entry = builder.create_block();
        builder.append_block_params_for_function_params(entry);
        builder.switch_to_block(entry);
        body(&mut builder, self.module);
        builder.ins().return_(&[]);
        builder.seal_all_blocks();
        builder.finalize(self.module.target_config());

        if let Some(listings) = &mut self.listings {
            let _ = writeln!(listings.clif, "; {title}\n{}", self.context.func.display());
        }
        self.context.set_disasm(self.listings.is_some());
        self.module.define_function(function, &mut self.context)?;
        if let (Some(listings), Some(code)) = (&mut self.listings, self.context.compiled_code()) {
            let _ = writeln!(
                listings.asm,
                "; {title}\n{}",
                code.vcode.as_deref().unwrap_or_default()
            );
        }
        Ok(function)
    }
}
