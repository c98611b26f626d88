//! Lowers each kernel, hands it to its target's emitter, and defines the result in a module.

use std::fmt::Write;

use cranelift_codegen::ir::{FuncRef, Function, InstBuilder, Signature, UserFuncName};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_module::{FuncId, Module, ModuleError};
use rustc_hash::FxHashMap;

use super::nest::{build_nest, row_shapes};
use super::{abi, avx, portable};
use crate::layout::Layout;
use crate::plan::Plan;
use crate::region::{Y, Z};
use crate::schedule::{Kernel, Schedule};
use crate::target::{Emitter, RowEnds};
use crate::vector::{RowCode, RowShape, VerifiedBuffer, buffers, lower, verify};
use crate::verifier::{Verdict, verify_after};

type Result<T> = std::result::Result<T, Box<ModuleError>>;

/// A function in a module. [`abi`] says how to call a kernel.
#[derive(Clone, Copy, Debug)]
pub struct Defined {
    pub function: FuncId,
    /// What it needs at [`abi::SCRATCH`].
    pub scratch_bytes: usize,
    pub shape: RowShape,
}

/// The text of what [`define_kernels`] made.
#[derive(Default)]
pub struct Listings {
    /// Cranelift's IR.
    pub clif: String,
    pub asm: String,
}

/// The functions of one module by what they do, so that equal kernels share them.
#[derive(Default)]
pub struct Library {
    /// Row functions, by their loops.
    rows: FxHashMap<Vec<RowCode>, Defined>,
    /// Loop nests, by the row functions that they call.
    nests: FxHashMap<Vec<FuncId>, FuncId>,
}

/// Defines every kernel of a segment, in order. There is a shape for each.
pub fn define_kernels(
    schedule: &Schedule,
    plan: &Plan,
    shapes: &[RowShape],
    layouts: &[Layout],
    module: &mut dyn Module,
    library: &mut Library,
    listings: Option<&mut Listings>,
) -> Result<Vec<Defined>> {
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
    let kernels = schedule.kernels.iter().zip(shapes);
    kernels
        .map(|(kernel, &shape)| definer.kernel(kernel, shape))
        .collect()
}

struct Definer<'a> {
    schedule: &'a Schedule,
    plan: &'a Plan,
    /// For each class of buffers.
    layouts: &'a [Layout],
    module: &'a mut dyn Module,
    library: &'a mut Library,
    /// Cranelift's memory, which one function after another reuses.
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
    fn kernel(&mut self, kernel: &Kernel, shape: RowShape) -> Result<Defined> {
        let mut scratch_bytes = 0;
        let mut row_functions = Vec::new();
        for row_shape in row_shapes(shape) {
            let defined = self.row_function(kernel, row_shape)?;
            scratch_bytes = scratch_bytes.max(defined.scratch_bytes);
            row_functions.push(defined.function);
        }
        let function = self.loop_nest(kernel, shape, row_functions)?;
        Ok(Defined {
            function,
            scratch_bytes,
            shape,
        })
    }

    /// There is a row function for each of the [`row_shapes`].
    fn loop_nest(
        &mut self,
        kernel: &Kernel,
        shape: RowShape,
        row_functions: Vec<FuncId>,
    ) -> Result<FuncId> {
        if let Some(&known) = self.library.nests.get(&row_functions) {
            return Ok(known);
        }
        let title = format!("{}: loop nest", kernel.label);
        let signature = abi::kernel_signature(self.module.isa());
        let function = self.through_cranelift(&title, signature, |builder, module| {
            let mut callees = Vec::new();
            for &function in &row_functions {
                callees.push(import(module, function, builder.func));
            }
            build_nest(builder, shape, &callees);
        })?;
        self.library.nests.insert(row_functions, function);
        Ok(function)
    }

    fn row_function(&mut self, kernel: &Kernel, shape: RowShape) -> Result<Defined> {
        let mut loops = vec![self.lower(kernel, shape)];
        let scalar = RowShape {
            lanes: 1,
            unroll: shape.edge_block(),
            ..shape
        };
        if shape.row_ends == RowEnds::Scalar && scalar != shape {
            loops.push(self.lower(kernel, scalar));
        }
        if let Some(&known) = self.library.rows.get(&loops) {
            return Ok(known);
        }
        let title = format!(
            "{}: rows in blocks of {}x{}",
            kernel.label, shape.unroll[Z], shape.unroll[Y]
        );
        let defined = match shape.target.features().emitter {
            Emitter::Avx => self.avx_rows(&title, &loops[0])?,
            Emitter::Cranelift => self.portable_rows(&title, &loops)?,
        };
        self.library.rows.insert(loops, defined);
        Ok(defined)
    }

    fn lower(&self, kernel: &Kernel, shape: RowShape) -> RowCode {
        let costs = &self.plan.lowering_costs;
        let code = lower(&kernel.body, self.schedule, self.layouts, shape, costs);
        verify_after("lowering", || self.verify(kernel, &code));
        code
    }

    fn verify(&self, kernel: &Kernel, code: &RowCode) -> Verdict {
        let mut arguments = Vec::new();
        for slot in buffers(&kernel.body) {
            let buffer = &self.schedule.buffers[slot];
            if buffer.ring_buffer.is_some() {
                arguments.push(None);
                continue;
            }
            let layout = &self.layouts[buffer.ghosts];
            let (_, length) = layout.shape(buffer.axes);
            // A rank with no part of a buffer never runs the kernel, and its strides of 0 make addresses meet.
            if length == 0 {
                return Ok(());
            }
            arguments.push(Some(VerifiedBuffer {
                layout,
                axes: buffer.axes,
            }));
        }
        verify(code, &kernel.region, &arguments).map_err(|violation| format!("{violation}\n{code}"))
    }

    fn avx_rows(&mut self, title: &str, code: &RowCode) -> Result<Defined> {
        let emitted = avx::emit(code);
        let signature = abi::rows_signature(self.module.isa());
        let function = self.module.declare_anonymous_function(&signature)?;
        let alignment = abi::VECTOR_BYTES as u64;
        self.module
            .define_function_bytes(function, alignment, &emitted.bytes, &[])?;
        if let Some(listings) = &mut self.listings {
            let listing = emitted.listing(0..emitted.text_length);
            let _ = writeln!(listings.asm, "; {title}\n{listing}");
        }
        Ok(Defined {
            function,
            scratch_bytes: emitted.scratch_bytes,
            shape: code.shape,
        })
    }

    fn portable_rows(&mut self, title: &str, loops: &[RowCode]) -> Result<Defined> {
        let signature = abi::rows_signature(self.module.isa());
        let function = self.through_cranelift(title, signature, |builder, module| {
            let help = builder.import_signature(abi::help_signature(module.isa()));
            portable::build_rows(builder, loops, help);
        })?;
        Ok(Defined {
            function,
            scratch_bytes: portable::scratch_bytes(&loops[0]),
            shape: loops[0].shape,
        })
    }

    /// Defines a function whose `body` starts in the entry block, and returns nothing.
    fn through_cranelift(
        &mut self,
        title: &str,
        signature: Signature,
        body: impl FnOnce(&mut FunctionBuilder, &mut dyn Module),
    ) -> Result<FuncId> {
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
        if let Some(listings) = &mut self.listings
            && let Some(compiled) = self.context.compiled_code()
        {
            let listing = compiled.vcode.as_deref().unwrap_or_default();
            let _ = writeln!(listings.asm, "; {title}\n{listing}");
        }
        Ok(function)
    }
}
