//! A task farm whose tasks and answers are enums with strings in them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shrimpi::{Any, Comm, Result};

#[derive(Serialize, Deserialize)]
enum Task {
    CountWords(String),
    Factor { number: u64 },
    Stop,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Answer {
    Ready,
    Words(BTreeMap<String, usize>),
    Factors(Vec<u64>),
}

fn work(world: &Comm) -> Result<()> {
    let mut answer = Answer::Ready;
    loop {
        world.send_object(&answer, 0, 0)?;
        answer = match world.recv_object(0, 0)?.0 {
            Task::CountWords(text) => {
                let count =
                    |word: &str| (word.into(), text.split(' ').filter(|other| *other == word).count());
                Answer::Words(text.split(' ').map(count).collect())
            }
            Task::Factor { number } => {
                Answer::Factors((2..number).filter(|factor| number % factor == 0).collect())
            }
            Task::Stop => return Ok(()),
        };
    }
}

fn manage(world: &Comm) -> Result<()> {
    let tasks = [
        Task::CountWords("to be or not to be".into()),
        Task::Factor { number: 1001 },
        Task::Factor { number: 97 },
    ];
    let mut answers = Vec::new();
    for task in tasks.into_iter().chain((1..world.size()).map(|_| Task::Stop)) {
        let (answer, status) = world.recv_object::<Answer>(Any, 0)?;
        world.send_object(&task, status.source, 0)?;
        answers.extend((answer != Answer::Ready).then_some(answer));
    }
    answers.sort();
    answers.iter().for_each(|answer| println!("{answer:?}"));
    Ok(())
}

fn main() -> Result<()> {
    let world = shrimpi::init()?;
    assert!(world.size() > 1, "a farm needs two ranks or more");
    if world.rank() == 0 { manage(&world) } else { work(&world) }
}
