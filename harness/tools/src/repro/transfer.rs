//! A step that sends, as a call of CUDA.

use anyhow::Result;
use gin_kernels::abi::{CellKind, Code, Coop, Form, Place, Step, Strength, ValueType};

use crate::repro::names::Names;

const DESCRIPTOR: &str = "ncclGin_DescriptorSmem{&lent.descriptor}";
const SCOPES: &str = "cuda::thread_scope_thread, cuda::thread_scope_system";

/// `gin` is the step's context, and `coop` the type of its coop.
pub fn transfer(step: &Step, names: Names, gin: &str, coop: &str) -> Result<Vec<String>> {
    let Step { lanes, repeats, stride, bytes, .. } = *step;
    let number = match (step.coop == Coop::Thread && lanes > 1, repeats > 1) {
        (true, true) => format!("(threadIdx.x * {repeats} + i)"),
        (true, false) => "threadIdx.x".into(),
        (false, true) => "i".into(),
        (false, false) => String::new(),
    };
    let shift = if number.is_empty() || stride == 0 {
        String::new()
    } else {
        format!(" + {number} * size_t({stride})")
    };
    let place = |place: Place, of: &str| {
        let plain = names.place(place)? + &shift;
        anyhow::Ok(if step.form == Form::Typed {
            format!("ncclSymPtr<{of}>({plain})")
        } else {
            plain
        })
    };
    let (name, required, mut optional) = match step.code {
        Code::Put => {
            let count = if step.form == Form::Typed { bytes / 4 } else { bytes };
            let counter = match (step.counter.kind, step.weakCounter) {
                (CellKind::None, _) => "ncclGin_None{}".into(),
                (_, weak) => format!(
                    "ncclGin_{}CounterInc{{{}}}",
                    if weak { "Weak" } else { "" },
                    names.cell(step.counter)?
                ),
            };
            let places =
                format!("{}, {}, {count}", place(step.dst, "float")?, place(step.src, "float")?);
            ("put", places, vec![action(step, names)?, counter])
        }
        Code::PutValue => (
            "putValue",
            format!("{}, {}", place(step.dst, "uint32_t")?, value(step)),
            vec![action(step, names)?],
        ),
        Code::Signal => ("signal", action(step, names)?, Vec::new()),
        _ => (
            "get",
            format!("{}, {}, {bytes}", place(step.src, "")?, place(step.dst, "")?),
            Vec::new(),
        ),
    };
    if step.form == Form::AllArguments {
        optional.extend([format!("{coop}()"), DESCRIPTOR.into()]);
        optional.extend((step.code != Code::Get).then(|| SCOPES.into()));
        optional.extend((step.optFlags != 0).then(|| step.optFlags.to_string()));
    } else if step.coop != Coop::Thread {
        optional.push(format!("{coop}()"));
    }
    while optional.pop_if(|last| last == "ncclGin_None{}").is_some() {}
    let optional: String = optional.iter().map(|it| format!(", {it}")).collect();
    let call = format!("{gin}.{name}({}, {required}{optional});", names.peer(step));
    Ok(match repeats {
        1 => vec![call],
        _ => vec![
            "#pragma unroll 1".into(),
            format!("for (size_t i = 0; i < {repeats}; i++)"),
            format!("  {call}"),
        ],
    })
}

fn action(step: &Step, names: Names) -> Result<String> {
    let strength = match step.strength {
        _ if step.cell.kind == CellKind::None => return Ok("ncclGin_None{}".into()),
        Strength::Default => "",
        Strength::Strong => "Strong",
        Strength::Weak => "Weak",
    };
    let by_address = if step.cell.kind == CellKind::VaSignal { "VA" } else { "" };
    let (change, addend) =
        if step.add { ("Add", format!(", {}ull", step.value)) } else { ("Inc", String::new()) };
    Ok(format!(
        "ncclGin_{strength}{by_address}Signal{change}{{{}{addend}}}",
        names.cell(step.cell)?
    ))
}

fn value(step: &Step) -> String {
    let (bits, name) = (step.content.key, format!("{:?}", step.valueType));
    match (step.valueType, name.split_at(1)) {
        (ValueType::F32, _) => format!("__uint_as_float({bits:#x})"),
        (ValueType::F64, _) => format!("__longlong_as_double({bits:#x})"),
        (_, ("U", width)) => format!("uint{width}_t({bits:#x})"),
        (_, (_, width)) => format!("int{width}_t({bits:#x})"),
    }
}
