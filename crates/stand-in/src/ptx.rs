//! Interprets the little PTX that snugfit's kernels use, one thread after another.
//!
//! It takes one kernel with one parameter, label or instruction on each line, and only unsigned
//! integers. It does not check types or declarations; `ptxas` does that.

use std::sync::Arc;

use crate::card::Memory;

/// The first registers, which a launch sets.
const SPECIAL: [&str; 3] = ["%ctaid.x", "%ntid.x", "%tid.x"];

#[derive(Clone, Copy)]
enum Operation {
    Move,
    Add,
    Multiply,
    MultiplyAdd,
    AtLeast,
    LoadParameter,
    Load,
    Store,
    Accumulate,
    Branch,
    Return,
}

struct Instruction {
    guard: Option<usize>,
    operation: Operation,
    /// The size of the result.
    bytes: usize,
    operands: [usize; 4],
}

pub(crate) struct Program {
    pub(crate) name: String,
    pub(crate) parameter_sizes: Vec<usize>,
    /// Every operand is a register. Numbers, parameters and labels start out with their values.
    registers: Vec<u64>,
    instructions: Vec<Instruction>,
}

impl Program {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut registers: Vec<(&str, u64)> = SPECIAL.map(|name| (name, 0)).into();
        let mut register = |name, value: Option<usize>| {
            let index = registers.iter().position(|known| known.0 == name).unwrap_or_else(|| {
                registers.push((name, name.parse().unwrap_or(0)));
                registers.len() - 1
            });
            registers[index].1 = value.map_or(registers[index].1, |value| value as u64);
            index
        };
        let (mut name, mut parameter_sizes, mut instructions) = (None, Vec::new(), Vec::new());
        for line in text.lines() {
            let code = line.split("//").next()?;
            let words: Vec<_> =
                code.split(|c| " ,;()[]{}".contains(c)).filter(|word| !word.is_empty()).collect();
            let (guard, words) = match words.split_first() {
                Some((first, rest)) if first.starts_with('@') => (Some(&first[1..]), rest),
                _ => (None, &words[..]),
            };
            match *words {
                [] | [".version" | ".target" | ".address_size" | ".reg", ..] => {}
                [".visible", ".entry", entry] => name = Some(entry.to_owned()),
                [".param", ".u64", parameter, ref count @ ..] => {
                    register(parameter, Some(parameter_sizes.iter().sum()));
                    parameter_sizes.push(8 * count.first().map_or(Some(1), |n| n.parse().ok())?);
                }
                [label] if label.ends_with(':') => {
                    register(label.trim_end_matches(':'), Some(instructions.len()));
                }
                [opcode, ref operands @ ..] => {
                    let (operation, bytes) = decode(opcode)?;
                    let guard = guard.map(|guard| register(guard, None));
                    let operands =
                        [0, 1, 2, 3].map(|i| register(operands.get(i).unwrap_or(&"0"), None));
                    instructions.push(Instruction { guard, operation, bytes, operands });
                }
            }
        }
        let registers = registers.into_iter().map(|(_, value)| value).collect();
        Some(Self { name: name?, parameter_sizes, registers, instructions })
    }
}

fn decode(opcode: &str) -> Option<(Operation, usize)> {
    Some(match opcode {
        "mov.u32" | "cvt.u32.u64" => (Operation::Move, 4),
        "mov.u64" | "cvt.u64.u32" | "cvta.to.global.u64" => (Operation::Move, 8),
        "add.u64" => (Operation::Add, 8),
        "mul.lo.u32" => (Operation::Multiply, 4),
        "mul.lo.u64" => (Operation::Multiply, 8),
        "mad.lo.u32" => (Operation::MultiplyAdd, 4),
        "mad.lo.u64" | "mad.wide.u32" => (Operation::MultiplyAdd, 8),
        "setp.ge.u64" => (Operation::AtLeast, 1),
        "ld.param.u64" => (Operation::LoadParameter, 8),
        "ld.global.u32" => (Operation::Load, 4),
        "st.global.u32" => (Operation::Store, 4),
        "red.global.add.u32" => (Operation::Accumulate, 4),
        "bra" => (Operation::Branch, 0),
        "ret" => (Operation::Return, 0),
        _ => return None,
    })
}

#[derive(Clone)]
pub(crate) struct Launch {
    pub(crate) module: u64,
    pub(crate) program: Arc<Program>,
    pub(crate) blocks: u32,
    pub(crate) threads: u32,
    pub(crate) parameters: Vec<u8>,
}

impl Launch {
    /// The parameters, any of which may be an address.
    pub(crate) fn words(&self) -> impl Iterator<Item = u64> {
        self.parameters.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word))
    }

    pub(crate) fn run(&self, memory: &mut Memory) {
        for block in 0..self.blocks {
            for thread in 0..self.threads {
                let mut registers = self.program.registers.clone();
                registers[..SPECIAL.len()]
                    .copy_from_slice(&[block, self.threads, thread].map(u64::from));
                self.run_thread(&mut registers, memory);
            }
        }
    }

    fn run_thread(&self, registers: &mut [u64], memory: &mut Memory) {
        let mut next = 0;
        loop {
            let Instruction { guard, operation, bytes, operands } = self.program.instructions[next];
            next += 1;
            if guard.is_some_and(|guard| registers[guard] == 0) {
                continue;
            }
            let [first, a, b, c] = operands.map(|operand| registers[operand]);
            let result = match operation {
                Operation::Move => a,
                Operation::Add => a.wrapping_add(b),
                Operation::Multiply => a.wrapping_mul(b),
                Operation::MultiplyAdd => a.wrapping_mul(b).wrapping_add(c),
                Operation::AtLeast => u64::from(a >= b),
                Operation::LoadParameter => self.words().nth(a as usize / 8).expect("a parameter"),
                Operation::Load => u32::from_ne_bytes(*word(memory, a)).into(),
                Operation::Store => {
                    *word(memory, first) = (a as u32).to_ne_bytes();
                    continue;
                }
                Operation::Accumulate => {
                    let sum = word(memory, first);
                    *sum = u32::from_ne_bytes(*sum).wrapping_add(a as u32).to_ne_bytes();
                    continue;
                }
                Operation::Branch => {
                    next = first as usize;
                    continue;
                }
                Operation::Return => return,
            };
            registers[operands[0]] = result & (u64::MAX >> (64 - 8 * bytes));
        }
    }
}

fn word(memory: &mut Memory, address: u64) -> &mut [u8; 4] {
    assert!(address.is_multiple_of(4), "a kernel used the misaligned address {address:#x}");
    memory.bytes(address, 4).try_into().expect("four bytes")
}
