//! What mpiexec makes of the ranks' notes: deadlock reports, pictures of a running job, and traces.

mod detector;
mod report;
mod trace;

use std::time::{Duration, Instant};

use self::detector::Detector;
use self::trace::Trace;
use crate::Failure;
use crate::notes::{Note, Picture, Question};
use crate::plan::Plan;

/// How long ranks have to answer for a picture. One that waits looks every 100 ms.
const PICTURE_TIME: Duration = Duration::from_secs(1);

/// What the hub is to do.
pub(crate) enum Action {
    /// Pass this note to every rank.
    Ask(Vec<u8>),
    /// Print this.
    Say(String),
    /// End the job.
    Fail(Failure),
}

/// A question to all ranks, and the answers so far.
struct Survey {
    question: u64,
    pictures: Vec<Option<Picture>>,
    missing: usize,
}

impl Survey {
    /// Keeps an answer, and returns whether all are in.
    fn add(&mut self, rank: usize, picture: Picture) -> bool {
        self.missing -= usize::from(self.pictures[rank].replace(picture).is_none());
        self.missing == 0
    }
}

pub(crate) struct Diagnosis<'a> {
    plan: &'a Plan,
    detector: Detector,
    questions: u64,
    /// Whether the standstills that the detector knows of still last.
    inquest: Option<Survey>,
    /// What the user has asked for, and until when.
    snapshot: Option<(Survey, Instant)>,
    /// How the job ends once that has been shown.
    pub verdict: Option<Failure>,
    trace: Option<Trace>,
}

impl<'a> Diagnosis<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let detector = Detector::new(plan.size);
        Self { plan, detector, questions: 0, inquest: None, snapshot: None, verdict: None, trace: None }
    }

    /// Makes the trace file, if one is wanted.
    pub fn open(&mut self) -> Result<(), Failure> {
        self.trace =
            self.plan.line.trace.as_deref().map(|path| Trace::create(path, self.plan)).transpose()?;
        Ok(())
    }

    pub fn hear(&mut self, rank: usize, bytes: &[u8]) -> Option<Action> {
        match postcard::from_bytes(bytes).ok().filter(|_| rank < self.plan.size)? {
            Note::Trace { events } => self.trace.as_mut()?.add(rank, events).err().map(Action::Say),
            Note::Stalled { standstill } => {
                self.inquest = None;
                self.detector.update(rank, Some(standstill));
                self.detector.has_suspicion().then(|| {
                    let (survey, ask) = self.survey();
                    self.inquest = Some(survey);
                    ask
                })
            }
            Note::Answer { question, standstill, picture } => {
                if let Some((survey, _)) = self.snapshot.as_mut().filter(|(it, _)| it.question == question) {
                    return survey.add(rank, picture).then(|| self.show_snapshot())?;
                }
                let inquest = self.inquest.as_mut().filter(|it| it.question == question)?;
                if !self.detector.confirms(rank, standstill) {
                    self.detector.update(rank, None);
                    self.inquest = None;
                    return None;
                }
                let is_proven = inquest.add(rank, picture);
                is_proven.then(|| {
                    Action::Fail(Failure::new(
                        1,
                        report::deadlock(&inquest.pictures, self.plan.has_on("SHRIMPI_CHECK")),
                    ))
                })
            }
        }
    }

    /// Starts to gather a picture of the running job, unless that is under way.
    pub fn take_snapshot(&mut self) -> Option<Action> {
        self.snapshot.is_none().then(|| {
            let (survey, ask) = self.survey();
            self.snapshot = Some((survey, Instant::now() + PICTURE_TIME));
            ask
        })
    }

    /// The same, for a job that is then to end with `failure`.
    pub fn end_with_snapshot(&mut self, failure: Failure) -> Option<Action> {
        self.verdict = Some(failure);
        self.take_snapshot()
    }

    /// When [`show_snapshot`](Self::show_snapshot) is due.
    pub fn deadline(&self) -> Option<Instant> {
        self.snapshot.as_ref().map(|(_, deadline)| *deadline)
    }

    pub fn show_snapshot(&mut self) -> Option<Action> {
        let (survey, _) = self.snapshot.take()?;
        let picture = |heading: &str| report::snapshot(heading, &survey.pictures);
        Some(match self.verdict.take() {
            Some(Failure { status, message }) => Action::Fail(Failure::new(status, picture(&message))),
            None => Action::Say(picture("the job is running")),
        })
    }

    /// Completes the trace, and gives its summary, or why it is incomplete.
    pub fn finish(&mut self) -> Option<Result<String, Failure>> {
        Some(self.trace.take()?.finish().map_err(|message| Failure::new(1, message)))
    }

    fn survey(&mut self) -> (Survey, Action) {
        self.questions += 1;
        let (question, size) = (self.questions, self.plan.size);
        let note = postcard::to_stdvec(&Question(question)).expect("a number can be encoded");
        (Survey { question, pictures: vec![None; size], missing: size }, Action::Ask(note))
    }
}
