"""Nipype workflows."""

from petnorm_workflows.workflows.scan import init_petnorm_wf
from petnorm_workflows.workflows.template import init_template_wf

__all__ = ["init_petnorm_wf", "init_template_wf"]
