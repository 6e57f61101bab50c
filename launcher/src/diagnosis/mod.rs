//! What mpiexec makes of the ranks' notes: deadlock reports, pictures of a running job, and traces.

mod detector;
mod report;
mod trace;

use std::time::{Duration, Instant};

use self::detector::Detector;
pub(crate) use self::trace::Trace;
use crate::Failure;
use crate::meeting::encode;
use crate::meeting::notes::{Note, Picture};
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

#[derive(Default)]
pub(crate) struct Diagnosis {
    size: usize,
    /// Whether the job runs under `--check`.
    is_checked: bool,
    detector: Detector,
    questions: u64,
    /// Whether the standstills that the detector knows of still last.
    inquest: Option<Survey>,
    /// What the user has asked for, and until when.
    snapshot: Option<(Survey, Instant)>,
    /// How the job ends once that has been shown.
    pub verdict: Option<Failure>,
    pub trace: Option<Trace>,
}

impl Diagnosis {
    /// Makes the trace file, if one is wanted.
    pub fn new(plan: &Plan) -> Result<Self, Failure> {
        let (size, is_checked) = (plan.size(), plan.has_on("SHRIMPI_CHECK"));
        let trace = plan
            .line
            .trace
            .as_deref()
            .map(|path| Trace::create(path, plan))
            .transpose()
            .map_err(Failure::usage)?;
        Ok(Self { size, is_checked, detector: Detector::new(size), trace, ..Self::default() })
    }

    pub fn hear(&mut self, rank: usize, bytes: &[u8]) -> Option<Action> {
        match postcard::from_bytes(bytes).ok().filter(|_| rank < self.size)? {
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
                let report =
                    inquest.add(rank, picture).then(|| report::deadlock(&inquest.pictures, self.is_checked));
                report.map(|message| Action::Fail(Failure { status: 1, message }))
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

    /// When [`show_snapshot`](Self::show_snapshot) is due.
    pub fn deadline(&self) -> Option<Instant> {
        self.snapshot.as_ref().map(|(_, deadline)| *deadline)
    }

    pub fn show_snapshot(&mut self) -> Option<Action> {
        let (survey, _) = self.snapshot.take()?;
        let picture = |heading: &str| report::snapshot(heading, &survey.pictures);
        Some(match self.verdict.take() {
            Some(Failure { status, message }) => Action::Fail(Failure { status, message: picture(&message) }),
            None => Action::Say(picture("the job is running")),
        })
    }

    fn survey(&mut self) -> (Survey, Action) {
        self.questions += 1;
        let (question, size) = (self.questions, self.size);

        (Survey { question, pictures: vec![None; size], missing: size }, Action::Ask(encode(&question)))
    }
}
