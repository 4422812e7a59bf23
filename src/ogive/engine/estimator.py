"""A likelihood with the way that it is solved. The defaults are those of maximum likelihood."""

from collections.abc import Iterable
from typing import NamedTuple

from ogive.engine.boundary import hold_vanished_dispersion, newton_with_bounds
from ogive.engine.covariance import invert
from ogive.engine.description import Description
from ogive.engine.design import Floats, Mask
from ogive.engine.likelihood import Likelihood
from ogive.engine.maximize import Solution, maximize, maximize_by_samples
from ogive.engine.multistart import highest_maximum
from ogive.engine.newton import Point
from ogive.engine.objective import Objective
from ogive.engine.record import Absorbed
from ogive.engine.search import scan_for_rivals
from ogive.errors import SpecificationError


class BoundaryFit(NamedTuple):
    """The log-likelihood with some variance at zero, which frees `df` fewer parameters."""

    stated: str
    llf: float
    df: int


class Estimator(Likelihood):
    # The values of `vcov` that it honours, the default first.
    covariances: tuple[str, ...] = ("oim", "opg", "robust", "bootstrap")
    # Whether holding an entry of theta and maximising gives that parameter's profile.
    has_profile = True

    def describe(self, solution: Solution) -> Description:
        """The model's description, with what only this fit of it can say."""
        return self.description

    def absorbed(self, solution: Solution) -> Absorbed | None:
        """Its fixed effects, if it has any."""
        return None

    def random_effects(self, solution: Solution) -> dict[str, Floats]:
        """The posterior means and standard deviations of its random effects."""
        raise SpecificationError("This fit has no random effects. Give the estimator panel=.")

    def boundary_fits(self, solution: Solution) -> Iterable[BoundaryFit]:
        """Further fits, for the summary's tests that a variance is zero."""
        return ()

    def has_few_outcomes(self) -> bool:
        """Whether to fit the model with constants alone to a tally of the outcomes' values."""
        return False

    def named_start(self, objective: Objective, name: str) -> Floats:
        raise SpecificationError(f"{self.name} has no start called {name!r}. Give values by name.")

    def solve(self, objective: Objective, start: Floats | None) -> Solution:
        """The highest maximum; or given a start, the one that it leads to."""
        if start is None and (slots := self.scanned(objective)):
            solution = highest_maximum(objective, slots, self.nearest_maximum, self.rivals)
        else:
            solution = self.nearest_maximum(objective, start)
        if solution.point.converged:
            hold_vanished_dispersion(solution.objective, solution.point)
            solution.warnings += self.findings(solution)
        return solution

    def findings(self, solution: Solution) -> list[str]:
        """The model's own warnings about a maximum."""
        return []

    def scanned(self, objective: Objective) -> list[int]:
        """The free correlations and scale coefficients along which there can be several maxima."""
        scales = [equation for equation in self.parameters.equations if equation.divides]
        slots = (slot for scale in scales for slot in range(scale.span.start, scale.span.stop))
        return [slot for slot in slots if not objective.fixed[slot]]

    def stand_in(self, objective: Objective) -> Objective:
        """The objective to scan: this one, or a cheaper one with nearly the same maxima."""
        return objective

    def rivals(self, first: Solution, slots: list[int]) -> list[Point]:
        """Where else there may be a maximum, in the parameters of the first one found."""
        return scan_for_rivals(self.stand_in(first.objective), slots, first.point)

    def nearest_maximum(self, objective: Objective, start: Floats | None) -> Solution:
        """The maximum that this start leads to, or else the model's own start."""
        if start is None:
            return Solution(objective, maximize_by_samples(objective, self.start(objective)))
        return Solution(objective, maximize(objective, start))

    def refit(self, resampled: Objective, solution: Solution) -> Point:
        """One bootstrap replicate, from the estimate. What is at its boundary stays there."""
        return newton_with_bounds(resampled, solution.point.theta, solution.point.held)

    def at_boundary(self, solution: Solution) -> Mask:
        return solution.at_boundary

    def reported_loglik(self, solution: Solution) -> float:
        return solution.point.loglik

    def bread(self, solution: Solution) -> Floats:
        """The inverse of minus the derivative of the estimating equations."""
        return invert(-solution.point.hessian, solution.point.held)

    def own_covariance(self, kind: str, solution: Solution) -> Floats:
        """The kinds of covariance that rest on the model being right."""
        return self.bread(solution)

    def typical_covariance(self, solution: Solution, bread: Floats) -> Floats:
        """One of the right size, against which rounding noise is judged."""
        return bread

    def residual_df(self, solution: Solution) -> float | None:
        """N - K for a model that uses t and corrects for the parameters fitted; None for z."""
        return None


def estimator_of(objective: Objective) -> Estimator:
    assert isinstance(objective.likelihood, Estimator)
    return objective.likelihood
