# `\` alone is the control space.
symbols = r"""
\ ! & ( ) * + , - . / 0 1 2 3 4 5 6 7 8 9 : ; < = > ? @ A B C D E F G H I J K L M N O P Q R S T U V
W X Y Z [ ] ^ _ a b c d e f g h i j k l m n o p q r s t u v w x y z { | } ~ \! \# \$ \% \& \, \:
\; \Big \Bigg \Biggl \Biggr \Bigl \Bigr \Delta \Gamma \Im \Lambda \Leftarrow \Leftrightarrow
\Longleftrightarrow \Longrightarrow \Omega \P \Phi \Pi \Psi \Re \Rightarrow \S \Sigma \Theta
\Upsilon \Xi \\ \_ \acute \aleph \alpha \angle \approx \atop \backslash \bar \begin{Bmatrix}
\begin{Vmatrix} \begin{aligned} \begin{array} \begin{bmatrix} \begin{cases} \begin{gathered}
\begin{matrix} \begin{pmatrix} \begin{vmatrix} \beta \bf \big \bigcap \bigcirc \bigcup \bigg
\biggl \biggr \bigl \bigoplus \bigotimes \bigr \bigtriangledown \bigtriangleup \bigwedge \binom
\boldsymbol \bot \breve \bullet \cal \cap \cdot \cdots \check \chi \circ \colon \cong \cup \dagger
\ddot \ddots \delta \diamond \displaystyle \div \dot \doteq \dots \downarrow \ell \emptyset
\end{Bmatrix} \end{Vmatrix} \end{aligned} \end{array} \end{bmatrix} \end{cases} \end{gathered}
\end{matrix} \end{pmatrix} \end{vmatrix} \epsilon \equiv \eta \exists \flat \forall \frac \gamma
\geq \gg \hat \hbar \hline \hookrightarrow \iiint \iint \imath \in \infty \int \iota \it \jmath
\kappa \lambda \langle \lceil \ldots \left( \left) \left. \left/ \left< \left> \left[
\left\backslash \left\downarrow \left\langle \left\lceil \left\lfloor \left\rangle \left\rceil
\left\rfloor \left\uparrow \left\{ \left\| \left\} \left] \leftarrow \leftrightarrow \left| \leq
\lfloor \ll \longleftrightarrow \longmapsto \longrightarrow \mapsto \mathbb \mathbf \mathcal
\mathfrak \mathit \mathrm \mathsf \mathtt \mid \mit \mp \mu \nabla \natural \nearrow \neg \neq \ni
\not \notin \nu \odot \oint \omega \ominus \operatorname \operatorname* \oplus \otimes \overbrace
\overleftarrow \overline \overrightarrow \overset \parallel \partial \perp \phi \pi \pm \prime
\prod \propto \psi \qquad \quad \rangle \rceil \rfloor \rho \right( \right) \right. \right/
\right< \right> \right[ \right\backslash \right\downarrow \right\langle \right\lceil \right\lfloor
\right\rangle \right\rceil \right\rfloor \right\uparrow \right\{ \right\| \right\} \right]
\rightarrow \rightharpoonup \right| \scriptscriptstyle \scriptstyle \searrow \setminus \sf \sharp
\sigma \sim \simeq \sqrt \square \stackrel \star \subset \subseteq \sum \supset \supseteq \tau
\textstyle \theta \tilde \times \top \triangle \triangleleft \triangleright \tt \underbrace
\underline \underset \uparrow \upsilon \varepsilon \varphi \varpi \varrho \varsigma \vartheta
\vdots \vec \vee \wedge \widehat \widetilde \wp \xi \zeta \{ \| \}
"""
