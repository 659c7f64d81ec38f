"""A node without threads, sockets or workers, whose steps a test takes one at a time."""

from io import BytesIO

from dicom_node.config.model import Config
from dicom_node.jobs.job import failure_cause, run_job
from dicom_node.jobs.process import JobFailed
from dicom_node.jobs.runner import Runner
from dicom_node.ledger import revisions, studies
from dicom_node.ledger.database import Ledger
from dicom_node.runtime.disk import make_folder
from dicom_node.scheduling.planner import Planner
from dicom_node.scheduling.retention import Sweeper
from dicom_node.spool.arrival import Arrival, Closed, identify
from dicom_node.spool.location import read
from dicom_node.spool.segments import Label, Spool


class InThisProcess:
    """An executor that runs each job in the calling thread."""

    def prepare(self, bundles):
        pass

    def run(self, job, instances, allowance):
        try:
            return run_job(job, lambda uid: read(instances[uid]))
        except Exception as error:
            raise JobFailed(failure_cause(error, job)) from None


class SteppedNode:
    """The planner, a runner and retention on a data folder. Keywords are tables of settings."""

    def __init__(self, data_dir, **tables):
        usual = {"node": {"data_dir": data_dir}, "routing": {"quiet_s": 1e-6}}
        self.config = Config.model_validate(usual | tables)
        self.ledger, self.spool = Ledger(data_dir, create=True), Spool(data_dir)
        make_folder(data_dir / revisions.FOLDER)
        self.planner = Planner(self.ledger, self.config, lambda: None)
        self.runner = Runner(self.ledger, self.config, InThisProcess(), lambda: None)

    def spool_only(self, datasets, called="DICOMNODE"):
        """Write one study's datasets to a segment, and return the news that the planner lacks."""
        segment, news = self.spool.new_segment(), []
        for dataset in datasets:
            dataset.save_as(file := BytesIO(), enforce_file_format=True)
            with self.spool.incoming() as instance:
                instance.write(file.getvalue())
                record = segment.append(instance, instance.finish(), Label(0, "PACS", called, ""))
            news.append(Arrival(record, *identify(file.getvalue())))
        segment.close()
        return [*news, Closed(segment.name)]

    def receive(self, *sent, called="DICOMNODE"):
        """Take some studies in one batch, and do all the work that is then due."""
        for datasets in sent:
            for news in self.spool_only(datasets, called):
                self.planner.notify(news, False)
        self.work()

    def work(self):
        """Plan and run jobs until nothing is due."""
        while self.planner._step() or self.runner._step():
            pass

    def sweep(self, **retention):
        """Apply these settings of [retention] once."""
        settings = self.config.retention.model_copy(update=retention)
        Sweeper(self.ledger, self.config.model_copy(update={"retention": settings})).sweep()

    def study(self, datasets):
        """Return the ledger's row for the study of some datasets."""
        return studies.get(self.ledger, studies.id_of(self.ledger, datasets[0].StudyInstanceUID))
